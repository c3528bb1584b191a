// For a GPU, this replaces device_library.cpp. It gives the link relocatable device code to
// resolve, as rocSHMEM does. It is linked and never run.
#define STAND_IN_DEVICE_PASS
#include <rocshmem/rocshmem.hpp>

#pragma GCC diagnostic ignored "-Wunused-parameter"

namespace rocshmem {

__device__ rocshmem_ctx_t ROCSHMEM_CTX_DEFAULT;
__constant__ rocshmem_ctx_t ROCSHMEM_CTX_INVALID;

inline namespace on_device {
// Not inlined, or nothing of a kernel would be left after its first call.
#define ROW(Result, name, parameters)                                              \
    __device__ __attribute__((noinline, weak)) Result rocshmem_##name parameters { \
        __builtin_trap();                                                          \
    }
STAND_IN_DEVICE_CALLS(ROW)
}  // namespace on_device

}  // namespace rocshmem
