// What all kernels use. They keep no __shared__ memory and meet only in __syncthreads, so that the
// stand-in can run them too.
#pragma once

#include <hip/hip_runtime.h>

#include <cstdint>
#include <rocshmem/rocshmem.hpp>

namespace rocshmem4py::kernels {

using namespace rocshmem;
using Word = std::uint64_t;

__device__ inline int thread() { return threadIdx.x; }
__device__ inline int threads() { return blockDim.x; }
__device__ inline int group() { return blockIdx.x; }
__device__ inline int groups() { return gridDim.x; }
__device__ inline int wave() { return thread() / warpSize; }
__device__ inline int waves() { return threads() / warpSize; }
__device__ inline bool leads_wave() { return thread() % warpSize == 0; }

// What any thread of the workgroup has stored, or has waited for, now holds for all of them.
__device__ inline void publish() {
    __threadfence_system();
    __syncthreads();
    __threadfence_system();
}

// By the whole workgroup, and from memory, since another PE wrote it.
template <class T>
__device__ void snapshot(T *copy, const T *original, long count) {
    const volatile T *fresh = original;
    for (long at = thread(); at < count; at += threads()) copy[at] = fresh[at];
}

// The workgroup's own context, or the default one if none is left. Only the first thread is told
// of a refusal, so the others read it from the handle.
class GroupContext {
public:
    __device__ explicit GroupContext(rocshmem_ctx_t *handles) : handle_(handles + group()) {
        rocshmem_wg_ctx_create(0, handle_);
        publish();
        is_own = *handle_ != ROCSHMEM_CTX_INVALID;
        ctx = is_own ? *handle_ : ROCSHMEM_CTX_DEFAULT;
    }

    __device__ void finish() {
        __syncthreads();
        if (thread() == 0) rocshmem_ctx_quiet(ctx);
        __syncthreads();
        if (is_own) rocshmem_wg_ctx_destroy(handle_);
    }

    rocshmem_ctx_t ctx;
    bool is_own;

private:
    rocshmem_ctx_t *handle_;
};

}  // namespace rocshmem4py::kernels
