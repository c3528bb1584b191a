// A few of CANN's functions, which cost next to nothing. It lacks the rest, as an old CANN would.
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>

#include "interposer.h"

static _Thread_local int32_t card;

EXPORT int aclrtSetDevice(int32_t chosen) { return card = chosen, 0; }
EXPORT int aclrtGetDevice(int32_t *current) { return *current = card, 0; }

// One byte stands for any size.
EXPORT int aclrtMalloc(void **address, size_t size, int policy) {
    (void)policy;
    if (!address || !size) return 107000;
    *address = malloc(1);
    return 0;
}

// This call passes through a preloaded aclrtMalloc.
EXPORT int aclrtMallocAlign32(void **address, size_t size, int policy) {
    return aclrtMalloc(address, size, policy);
}

EXPORT int aclrtMallocHost(void **address, size_t size) { return *address = malloc(1), !size; }
EXPORT int aclrtFree(void *address) { return free(address), 0; }
EXPORT int aclrtFreeHost(void *address) { return free(address), 0; }

EXPORT int aclrtMallocPhysical(void **handle, size_t size, void *properties, uint64_t flags) {
    (void)size, (void)properties, (void)flags;
    return *handle = malloc(1), 0;
}

// It is always refused, so the memory stays held.
EXPORT int aclrtFreePhysical(void *handle) { return (void)handle, 107017; }

EXPORT int aclrtGetMemInfo(int attribute, size_t *free, size_t *total) {
    (void)attribute;
    *free = *total = (size_t)1 << 36;
    return 0;
}

EXPORT int aclrtRecordEvent(void *event, void *stream) { return (void)event, (void)stream, 0; }
EXPORT int aclrtSynchronizeDeviceWithTimeout(int32_t timeout) { return (void)timeout, 0; }
EXPORT int aclrtSynchronizeDevice(void) { return raise(SIGKILL); }
