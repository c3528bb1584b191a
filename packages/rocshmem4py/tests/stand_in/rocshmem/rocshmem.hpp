// Our own declarations of the calls that the rocshmem transport makes, after rocSHMEM 3.5.
// The atomics that rocSHMEM declares without implementing are left out, so none can be called.
#pragma once

#include <hip/hip_runtime.h>

#include <array>
#include <cstdint>

#define ROCSHMEM_VERSION "stand-in"

namespace rocshmem {

using rocshmem_team_t = std::uint64_t *;
using rocshmem_uniqueid_t = std::array<std::uint8_t, 128>;

struct rocshmem_team_config_t {
    int num_contexts;
};

struct rocshmem_init_attr_t {
    std::int32_t rank;
    std::int32_t nranks;
    rocshmem_uniqueid_t uid;
    void *mpi_comm;
};

struct rocshmem_ctx_t {
    void *ctx_opaque;
    void *team_opaque;

    __host__ __device__ bool operator==(const rocshmem_ctx_t &other) const {
        return ctx_opaque == other.ctx_opaque && team_opaque == other.team_opaque;
    }
    __host__ __device__ bool operator!=(const rocshmem_ctx_t &other) const {
        return !(*this == other);
    }
};

extern __device__ rocshmem_ctx_t ROCSHMEM_CTX_DEFAULT;
extern __constant__ rocshmem_ctx_t ROCSHMEM_CTX_INVALID;

enum rocshmem_cmps {
    ROCSHMEM_CMP_EQ,
    ROCSHMEM_CMP_NE,
    ROCSHMEM_CMP_GT,
    ROCSHMEM_CMP_GE,
    ROCSHMEM_CMP_LT,
    ROCSHMEM_CMP_LE
};
enum ROCSHMEM_SIGNAL_OPS { ROCSHMEM_SIGNAL_SET, ROCSHMEM_SIGNAL_ADD };
enum class BackendType { GDA_BACKEND, RO_BACKEND, IPC_BACKEND };

constexpr unsigned ROCSHMEM_INIT_WITH_UNIQUEID = 1;
const rocshmem_team_t ROCSHMEM_TEAM_INVALID = nullptr;
extern rocshmem_team_t ROCSHMEM_TEAM_WORLD;

// Without HIP's compiler, a source file gets the calls of one side only.
#if defined(__HIP__) || !defined(STAND_IN_DEVICE_PASS)

void rocshmem_init();
int rocshmem_get_uniqueid(rocshmem_uniqueid_t *uid);
int rocshmem_set_attr_uniqueid_args(int rank, int nranks, rocshmem_uniqueid_t *uid,
                                    rocshmem_init_attr_t *attr);
int rocshmem_init_attr(unsigned flags, rocshmem_init_attr_t *attr);
int rocshmem_hipmodule_init(hipModule_t module, hipStream_t stream);
void rocshmem_finalize();
void rocshmem_global_exit(int status);
int rocshmem_my_pe();
int rocshmem_n_pes();
BackendType rocshmem_query_backend_type();
void rocshmem_query_thread(int *provided);
void *rocshmem_get_device_ctx();
void rocshmem_dump_stats();
void rocshmem_reset_stats();

void *rocshmem_malloc(std::size_t size);
void *rocshmem_calloc(std::size_t count, std::size_t size);
void *rocshmem_align(std::size_t alignment, std::size_t size);
void rocshmem_free(void *ptr);
void *rocshmem_ptr(const void *dest, int pe);
int rocshmem_buffer_register(void *addr, std::size_t length);
int rocshmem_buffer_unregister(void *addr);
void rocshmem_buffer_unregister_all();

void rocshmem_putmem(void *dest, const void *source, std::size_t nelems, int pe);
void rocshmem_getmem(void *dest, const void *source, std::size_t nelems, int pe);
void rocshmem_putmem_nbi(void *dest, const void *source, std::size_t nelems, int pe);
void rocshmem_getmem_nbi(void *dest, const void *source, std::size_t nelems, int pe);
void rocshmem_fence();
void rocshmem_quiet();

int rocshmem_team_split_strided(rocshmem_team_t parent, int start, int stride, int size,
                                const rocshmem_team_config_t *config, long mask,
                                rocshmem_team_t *team);
void rocshmem_team_destroy(rocshmem_team_t team);
void rocshmem_barrier_all();
void rocshmem_sync_all();
void rocshmem_barrier(rocshmem_team_t team);
void rocshmem_team_sync(rocshmem_team_t team);

void rocshmem_putmem_on_stream(void *dest, const void *source, std::size_t nelems, int pe,
                               hipStream_t stream);
void rocshmem_getmem_on_stream(void *dest, const void *source, std::size_t nelems, int pe,
                               hipStream_t stream);
void rocshmem_putmem_signal_on_stream(void *dest, const void *source, std::size_t nelems,
                                      std::uint64_t *sig_addr, std::uint64_t signal, int sig_op,
                                      int pe, hipStream_t stream);
void rocshmem_signal_wait_until_on_stream(std::uint64_t *sig_addr, int cmp, std::uint64_t value,
                                          hipStream_t stream);
void rocshmem_barrier_all_on_stream(hipStream_t stream);
void rocshmem_sync_all_on_stream(hipStream_t stream);
void rocshmem_barrier_on_stream(rocshmem_team_t team, hipStream_t stream);
void rocshmem_team_sync_on_stream(rocshmem_team_t team, hipStream_t stream);
void rocshmem_alltoallmem_on_stream(rocshmem_team_t team, void *dest, const void *source,
                                    std::size_t size, hipStream_t stream);
void rocshmem_broadcastmem_on_stream(rocshmem_team_t team, void *dest, const void *source,
                                     std::size_t nelems, int pe_root, hipStream_t stream);

#define STAND_IN_INTEGERS(ROW) \
    ROW(int, int)              \
    ROW(long, long)            \
    ROW(longlong, long long)   \
    ROW(uint32, std::uint32_t) \
    ROW(uint64, std::uint64_t) \
    ROW(size, std::size_t)     \
    ROW(ptrdiff, std::ptrdiff_t)

#define ROW(name, T)                                                \
    T rocshmem_##name##_atomic_fetch(T *source, int pe);            \
    T rocshmem_##name##_atomic_fetch_add(T *dest, T value, int pe); \
    T rocshmem_##name##_atomic_fetch_inc(T *dest, int pe);          \
    void rocshmem_##name##_atomic_add(T *dest, T value, int pe);    \
    void rocshmem_##name##_atomic_inc(T *dest, int pe);             \
    T rocshmem_##name##_atomic_compare_swap(T *dest, T cond, T value, int pe);
STAND_IN_INTEGERS(ROW)
#undef ROW

#endif

}  // namespace rocshmem

#if defined(__HIP__) || defined(STAND_IN_DEVICE_PASS)
#include "device_calls.hpp"
#endif
