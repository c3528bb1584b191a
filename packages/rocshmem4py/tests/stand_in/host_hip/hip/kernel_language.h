// What HIP gives a kernel: for a GPU from clang's builtins, and for the host from grid.cpp.
#pragma once

struct dim3 {
    constexpr dim3(unsigned x = 1) : x(x) {}
    unsigned x;
    unsigned y = 1;
    unsigned z = 1;
};

constexpr int warpSize = 64;

#ifdef __HIP__

#define __host__ __attribute__((host))
#define __device__ __attribute__((device))
#define __global__ __attribute__((global))
#define __constant__ __attribute__((constant))

#define threadIdx dim3(__builtin_amdgcn_workitem_id_x())
#define blockIdx dim3(__builtin_amdgcn_workgroup_id_x())
#define blockDim dim3(__builtin_amdgcn_workgroup_size_x())
#define gridDim dim3(__builtin_amdgcn_grid_size_x() / __builtin_amdgcn_workgroup_size_x())

__device__ inline void __syncthreads() { __builtin_amdgcn_s_barrier(); }

extern "C" hipError_t __hipPushCallConfiguration(dim3, dim3, std::size_t, hipStream_t);
extern "C" hipError_t hipLaunchKernel(const void *, dim3, dim3, void **, std::size_t, hipStream_t);
#define hipLaunchKernelGGL(kernel, groups, threads, shared_bytes, stream, ...) \
    kernel<<<groups, threads, shared_bytes, stream>>>(__VA_ARGS__)

#else

#include <functional>

#define __host__
#define __device__
#define __global__
#define __constant__

extern thread_local dim3 threadIdx, blockIdx, blockDim, gridDim;

void __syncthreads();

namespace stand_in {

// Fewer than a GPU allows, since each costs a fiber.
constexpr int kMostThreads = 128;

void launch_grid(dim3 groups, dim3 threads, hipStream_t stream, std::function<void()> kernel);

}  // namespace stand_in

template <class Kernel, class... Arguments>
void hipLaunchKernelGGL(Kernel kernel, dim3 groups, dim3 threads, int /*shared_bytes*/,
                        hipStream_t stream, Arguments... arguments) {
    stand_in::launch_grid(groups, threads, stream, [=] { kernel(arguments...); });
}

#endif

__device__ inline void __threadfence_system() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }

__device__ inline int atomicAdd(int *word, int value) {
    return __atomic_fetch_add(word, value, __ATOMIC_RELAXED);
}
