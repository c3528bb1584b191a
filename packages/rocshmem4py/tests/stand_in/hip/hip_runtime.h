// The part of HIP that the rocshmem transport uses: one idle device, whose memory is the host's.
#pragma once

#include <cstddef>
#include <cstring>

enum hipError_t { hipSuccess, hipErrorInvalidDevice = 101 };
enum hipMemcpyKind { hipMemcpyDefault = 4 };
using hipStream_t = struct ihipStream_t *;
using hipModule_t = struct ihipModule_t *;

inline const char *hipGetErrorString(hipError_t) { return "invalid device ordinal"; }
inline hipError_t hipDeviceSynchronize() { return hipSuccess; }
inline hipError_t hipStreamSynchronize(hipStream_t) { return hipSuccess; }
inline hipError_t hipSetDevice(int index) { return index ? hipErrorInvalidDevice : hipSuccess; }

inline hipError_t hipGetDevice(int *index) {
    *index = 0;
    return hipSuccess;
}

inline hipError_t hipGetDeviceCount(int *count) {
    *count = 1;
    return hipSuccess;
}

inline hipError_t hipMemcpy(void *dest, const void *source, std::size_t bytes, hipMemcpyKind) {
    std::memcpy(dest, source, bytes);
    return hipSuccess;
}
