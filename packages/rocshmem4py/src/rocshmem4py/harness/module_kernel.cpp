// A kernel as Triton makes one: it has no header, and calls the C names in rocSHMEM's bitcode.
#ifdef __HIP__
#define DEVICE __attribute__((device))
#define KERNEL __attribute__((global))
#else
#define DEVICE
#define KERNEL
#endif

using Word = unsigned long;

extern "C" {
DEVICE int rocshmem_my_pe();
DEVICE int rocshmem_n_pes();
DEVICE void rocshmem_putmem_wg(void *dest, const void *source, Word bytes, int pe);
DEVICE void rocshmem_getmem_wg(void *dest, const void *source, Word bytes, int pe);
DEVICE void rocshmem_putmem_signal_wg(void *dest, const void *source, Word bytes, Word *signal,
                                      Word value, int operation, int pe);
DEVICE void rocshmem_uint64_wait_until(Word *word, int comparison, Word value);
DEVICE void rocshmem_quiet();
DEVICE void rocshmem_barrier_all_wg();

// One workgroup brings every PE's source here three times: by put, by put with signal, and by get.
KERNEL void gather_thrice(char *put, char *signalled, char *got, char *source, Word *signal,
                          Word bytes) {
    constexpr int kAdd = 1;
    constexpr int kEqual = 0;
    const int me = rocshmem_my_pe();
    const int pes = rocshmem_n_pes();
    for (int pe = 0; pe < pes; ++pe) {
        rocshmem_putmem_wg(put + me * bytes, source, bytes, pe);
        rocshmem_putmem_signal_wg(signalled + me * bytes, source, bytes, signal, 1, kAdd, pe);
        rocshmem_getmem_wg(got + pe * bytes, source, bytes, pe);
    }
    rocshmem_uint64_wait_until(signal, kEqual, pes);
    rocshmem_quiet();
    rocshmem_barrier_all_wg();
}
}
