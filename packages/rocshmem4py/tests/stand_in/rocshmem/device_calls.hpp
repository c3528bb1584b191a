// The device-side calls that the kernels make, with the signatures of rocSHMEM's headers.
#pragma once

#define STAND_IN_COPY(ROW, name, T) \
    ROW(void, name, (T * dest, const T *source, std::size_t nelems, int pe))
#define STAND_IN_CTX_COPY(ROW, name, T) \
    ROW(void, ctx_##name,               \
        (rocshmem_ctx_t ctx, T * dest, const T *source, std::size_t nelems, int pe))
#define STAND_IN_SIGNAL(ROW, name, T)                                            \
    ROW(void, name,                                                              \
        (T * dest, const T *source, std::size_t nelems, std::uint64_t *sig_addr, \
         std::uint64_t signal, int sig_op, int pe))

// The call, its element and that one's width, who makes it together, and what it does.
#define STAND_IN_COPIES(COPY, ROW)                               \
    COPY(ROW, putmem, void, 1, thread, put)                      \
    COPY(ROW, putmem_wave, void, 1, wave, put)                   \
    COPY(ROW, putmem_wg, void, 1, group, put)                    \
    COPY(ROW, putmem_nbi, void, 1, thread, put_nbi)              \
    COPY(ROW, putmem_nbi_wave, void, 1, wave, put_nbi)           \
    COPY(ROW, putmem_nbi_wg, void, 1, group, put_nbi)            \
    COPY(ROW, schar_put_nbi, signed char, 1, thread, put_nbi)    \
    COPY(ROW, schar_put_nbi_wave, signed char, 1, wave, put_nbi) \
    COPY(ROW, int_put_nbi, int, 4, thread, put_nbi)              \
    COPY(ROW, int_put_nbi_wave, int, 4, wave, put_nbi)           \
    COPY(ROW, getmem, void, 1, thread, get)                      \
    COPY(ROW, getmem_wave, void, 1, wave, get)                   \
    COPY(ROW, getmem_wg, void, 1, group, get)                    \
    COPY(ROW, getmem_nbi, void, 1, thread, get_nbi)              \
    COPY(ROW, getmem_nbi_wave, void, 1, wave, get_nbi)           \
    COPY(ROW, getmem_nbi_wg, void, 1, group, get_nbi)
#define STAND_IN_BOTH_FORMS(ROW, name, T, width, scope, kind) \
    STAND_IN_COPY(ROW, name, T) STAND_IN_CTX_COPY(ROW, name, T)

#define STAND_IN_DEVICE_CALLS(ROW)                                                             \
    STAND_IN_COPIES(STAND_IN_BOTH_FORMS, ROW)                                                  \
    STAND_IN_SIGNAL(ROW, putmem_signal_wave, void)                                             \
    STAND_IN_SIGNAL(ROW, putmem_signal_wg, void)                                               \
    STAND_IN_SIGNAL(ROW, ulong_put_signal, unsigned long)                                      \
    ROW(int, my_pe, ())                                                                        \
    ROW(int, n_pes, ())                                                                        \
    ROW(void *, ptr, (const void *dest, int pe))                                               \
    ROW(int, wg_ctx_create, (std::int64_t options, rocshmem_ctx_t *ctx))                       \
    ROW(int, wg_team_create_ctx, (rocshmem_team_t team, long options, rocshmem_ctx_t *ctx))    \
    ROW(void, wg_ctx_destroy, (rocshmem_ctx_t * ctx))                                          \
    ROW(void, fence, ())                                                                       \
    ROW(void, quiet, ())                                                                       \
    ROW(void, ctx_fence, (rocshmem_ctx_t ctx))                                                 \
    ROW(void, ctx_quiet, (rocshmem_ctx_t ctx))                                                 \
    ROW(void, int_p, (int *dest, int value, int pe))                                           \
    ROW(void, long_p, (long *dest, long value, int pe))                                        \
    ROW(void, long_atomic_add, (long *dest, long value, int pe))                               \
    ROW(void, ctx_long_atomic_add, (rocshmem_ctx_t ctx, long *dest, long value, int pe))       \
    ROW(long, long_atomic_fetch_add, (long *dest, long value, int pe))                         \
    ROW(void, int_wait_until, (int *ivars, int cmp, int val))                                  \
    ROW(void, ulong_wait_until, (unsigned long *ivars, int cmp, unsigned long val))            \
    ROW(void, uint64_wait_until, (std::uint64_t *ivars, int cmp, std::uint64_t val))           \
    ROW(void, barrier_all, ())                                                                 \
    ROW(void, barrier_all_wg, ())                                                              \
    ROW(void, sync_all_wg, ())                                                                 \
    ROW(void, ctx_barrier, (rocshmem_ctx_t ctx, rocshmem_team_t team))                         \
    ROW(int, ctx_int_sum_reduce_wg,                                                            \
        (rocshmem_ctx_t ctx, rocshmem_team_t team, int *dest, const int *source, int nreduce)) \
    ROW(void, ctx_int_broadcast_wg,                                                            \
        (rocshmem_ctx_t ctx, rocshmem_team_t team, int *dest, const int *source, int nelems,   \
         int pe_root))                                                                         \
    ROW(void, ctx_int_alltoall_wg,                                                             \
        (rocshmem_ctx_t ctx, rocshmem_team_t team, int *dest, const int *source, int nelems))  \
    ROW(void, ctx_int_fcollect_wg,                                                             \
        (rocshmem_ctx_t ctx, rocshmem_team_t team, int *dest, const int *source, int nelems))

namespace rocshmem {

// Several have a namesake on the host, from which only HIP's own compiler can tell them.
inline namespace on_device {
#define ROW(Result, name, parameters) __device__ Result rocshmem_##name parameters;
STAND_IN_DEVICE_CALLS(ROW)
#undef ROW
}  // namespace on_device

}  // namespace rocshmem
