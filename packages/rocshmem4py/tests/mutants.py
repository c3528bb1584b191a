"""Plants faults in the transports' source, and shows that the suite catches each."""

import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from variants import NATIVE, build_stand_in, build_variant

from accel_testkit.mutants import Mutant, run_mutants

SHM = NATIVE / "transports/shm.cpp"
ROCSHMEM = NATIVE / "transports/rocshmem/rocshmem.cpp"
ADD = "return __atomic_fetch_add(word, value, kOrder);"
COMPARE_SWAP = "__atomic_compare_exchange_n(word, &cond, value, false, kOrder, kOrder);"
PUT = "std::memmove(on(pe, dest), source, bytes);"
QUIET = "  void quiet() override"

# name: the area that must catch it, the source, and what replaces that.
# The races sleep in their gap, so that they also strike where a PE must wait for a free core.
SHM_FAULTS = {
    "a non-atomic add": (
        "no_update_is_lost and shm-2",
        ADD,
        "{ const Word old = *word; usleep(5000); *word = old + value; return old; }",
    ),
    "a non-atomic compare-and-swap": (
        "compare_swap_wins and shm-2",
        COMPARE_SWAP,
        "{ const Word old = *word; usleep(20000); if (old == cond) *word = value; cond = old; }",
    ),
    "64-bit atomics on 32 bits": ("atomics and shm-2", "atomic.width == 4", "atomic.width >= 4"),
    "a 32-bit add that carries into its neighbour": (
        "atomics and shm-2",
        ADD,
        "return Word(__atomic_fetch_add(static_cast<std::uint64_t*>(address), value, kOrder));",
    ),
    "a barrier that returns early": (
        "barriers and shm-2",
        QUIET,
        "  bool native_barrier(const Team&, bool) override { return true; }\n" + QUIET,
    ),
    "a signal before its data": (
        "signals and shm-2",
        QUIET,
        """
        void put_signal(void* dest, const void* source, std::size_t bytes, Atomic update,
                        void* signal, std::uint64_t value, int pe) override {
          atomic(update, signal, value, 0, pe);
          usleep(20000);
          put(dest, source, bytes, pe, true);
        }
        """
        + QUIET,
    ),
    "a put that drops its last byte": (
        "transfers and shm-2",
        PUT,
        "std::memmove(on(pe, dest), source, pe != rank && bytes % 8 != 0 ? bytes - 1 : bytes);",
    ),
    "a bad link from PE 2 to PE 1": (
        "intact and shm-3",
        PUT,
        PUT + "if (rank == 2 && pe == 1 && bytes > 4096) on(pe, dest)[4000] ^= 1;",
    ),
}
# These run on the stand-in.
ROCSHMEM_FAULTS = {
    "an ignored stream": (
        "streams and put",
        "rocshmem_putmem_on_stream(to, from, count, pe, native(stream));",
        "stream = 0; rocshmem_putmem_on_stream(to, from, count, pe, native(stream));",
    ),
    "a lost bare signal": (
        "bare_signal and stream",
        "bytes = 1;",
        "if (!bytes) { return; } bytes = 1;",
    ),
    "a barrier that does not complete atomics": (
        "completes_an_atomic",
        "if (completes && host_path_ == HostPath::ipc) quiet();",
        "",
    ),
}


def build(folder, source, *arguments, original="", faulty=""):
    text = source.read_text()
    if original:
        assert text.count(original) == 1, f"{source.name} no longer has {original!r} once"
        text = text.replace(original, faulty)
    folder.mkdir()
    (folder / source.name).write_text(text)
    include = f"-I{source.parent}"
    return build_variant(folder, source.stem, include, folder / source.name, *arguments)


def every_area(faults):
    """One control serves all the faults of a transport, which saves starting the suite for each."""
    return " or ".join(f"({area})" for area, _, _ in faults.values())


def plant_in_shm(scratch, name):
    area, original, faulty = SHM_FAULTS[name]
    environment = build(scratch / name, SHM, original=original, faulty=faulty)
    suite = ["rocshmem4py-tests", "--device", "cpu", "--transport", "shm", "-k"]
    return Mutant(name, [*suite, area], environment, [*suite, every_area(SHM_FAULTS)])


def plant_in_rocshmem(scratch, stand_in, healthy, name):
    area, original, faulty = ROCSHMEM_FAULTS[name]
    environment = build(scratch / name, ROCSHMEM, *stand_in, original=original, faulty=faulty)
    suite = ["rocshmem4py-tests", "--device", "rocm", "--level", "quick", "-k"]
    control = ["env", f"PYTHONPATH={healthy['PYTHONPATH']}", *suite, every_area(ROCSHMEM_FAULTS)]
    return Mutant(name, [*suite, area], environment, control)


def main():
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(2) as pool:
        scratch = Path(folder)
        in_shm = pool.map(partial(plant_in_shm, scratch), SHM_FAULTS)
        stand_in = build_stand_in(scratch)
        healthy = build(scratch / "healthy", ROCSHMEM, *stand_in)
        on_gpu = pool.map(partial(plant_in_rocshmem, scratch, stand_in, healthy), ROCSHMEM_FAULTS)
        return run_mutants("rocshmem4py-tests", [*in_shm, *on_gpu])


if __name__ == "__main__":
    sys.exit(main())
