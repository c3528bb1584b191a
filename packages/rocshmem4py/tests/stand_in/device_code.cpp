// With a real HIP, this replaces host_hip/. It gives the link relocatable device code to resolve,
// as rocSHMEM does. It is linked and never run.
#include "launch.hpp"

__device__ int stand_in_launches;

__global__ void stand_in_count_launch() { atomicAdd(&stand_in_launches, 1); }

void stand_in::launch(hipStream_t stream, int threads, std::function<void()> kernel) {
    stand_in_count_launch<<<1, threads, 0, stream>>>();
    if (hipStreamSynchronize(stream) == hipSuccess) kernel();
}
