#pragma once

#include <hip/hip_runtime.h>

#include <functional>

namespace stand_in {

// Queues a kernel. As in HIP, one of no threads is not run, and only leaves an error behind.
void launch(hipStream_t stream, int threads, std::function<void()> kernel);

}  // namespace stand_in
