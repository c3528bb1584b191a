"""rocSHMEM's own calls, without the transport's workarounds, for the cases of known defects."""

from ctypes import c_size_t, c_uint64, c_void_p

from .hip import transport_library


def putmem_nbi(dest: int, source: int, nbytes: int, pe: int) -> None:
    call = transport_library().rocshmem4py_vendor_putmem_nbi
    call(c_void_p(dest), c_void_p(source), c_size_t(nbytes), pe)


def set_signal(signal: int, value: int, pe: int) -> None:
    """By a put of no bytes on the null stream."""
    transport_library().rocshmem4py_vendor_set_signal(c_void_p(signal), c_uint64(value), pe)
