// The part of HIP that the rocshmem transport and the suite use. Device memory is the host's.
#pragma once

#include <cstddef>

enum hipError_t {
    hipSuccess = 0,
    hipErrorInvalidValue = 1,
    hipErrorInvalidConfiguration = 9,
    hipErrorInvalidDevice = 101,
    hipErrorNotFound = 500,
    hipErrorNotReady = 600,
};
enum hipMemcpyKind { hipMemcpyDefault = 4 };
using hipStream_t = struct ihipStream_t *;
using hipModule_t = struct ihipModule_t *;
using hipFunction_t = struct ihipModuleSymbol_t *;
constexpr unsigned hipStreamNonBlocking = 1;

struct hipDeviceProp_t {
    int maxThreadsPerBlock;
    char gcnArchName[256];
};

#include "kernel_language.h"

extern "C" {
const char *hipGetErrorString(hipError_t error);
hipError_t hipGetLastError();
hipError_t hipPeekAtLastError();
hipError_t hipRuntimeGetVersion(int *version);

hipError_t hipGetDeviceCount(int *count);
hipError_t hipGetDevice(int *index);
hipError_t hipSetDevice(int index);
hipError_t hipDeviceGetName(char *name, int length, int index);
hipError_t hipDeviceGetPCIBusId(char *id, int length, int index);
hipError_t hipGetDeviceProperties(hipDeviceProp_t *properties, int index);
hipError_t hipDeviceSynchronize();

hipError_t hipModuleLoad(hipModule_t *module, const char *path);
hipError_t hipModuleUnload(hipModule_t module);
hipError_t hipModuleGetGlobal(void **address, std::size_t *bytes, hipModule_t module,
                              const char *name);
hipError_t hipModuleGetFunction(hipFunction_t *function, hipModule_t module, const char *name);
hipError_t hipModuleLaunchKernel(hipFunction_t function, unsigned groups, unsigned groups_y,
                                 unsigned groups_z, unsigned threads, unsigned threads_y,
                                 unsigned threads_z, unsigned shared_bytes, hipStream_t stream,
                                 void **arguments, void **extra);

hipError_t hipStreamCreateWithFlags(hipStream_t *stream, unsigned flags);
hipError_t hipStreamDestroy(hipStream_t stream);
hipError_t hipStreamQuery(hipStream_t stream);
hipError_t hipStreamSynchronize(hipStream_t stream);

hipError_t hipMalloc(void **address, std::size_t bytes);
hipError_t hipFree(void *address);
hipError_t hipMemcpy(void *dest, const void *source, std::size_t bytes, hipMemcpyKind kind);
hipError_t hipMemcpyAsync(void *dest, const void *source, std::size_t bytes, hipMemcpyKind kind,
                          hipStream_t stream);
hipError_t hipMemsetAsync(void *dest, int value, std::size_t bytes, hipStream_t stream);
}
