// A sound slicer, which gives a process 1 GiB of one card. With -DFAULT=name it has one fault.
#include <dlfcn.h>
#include <stdlib.h>

#include "interposer.h"

enum {
    none,
    wraps_beyond_limit,
    reports_stale_figure,
    forgets_virtual_memory,
    refunds_less,
    charges_refusals,
    gives_two_totals,
    counts_too_many_cards,
    gives_physical_id,
    completes_early,
    keeps_pages_asleep,
};
#ifndef FAULT
#define FAULT none
#endif
#define HAS(fault) ((int)FAULT == (int)fault)
#define NEXT(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

enum { LIMIT = 1 << 30, PAGE = 2 << 20, MAX_BLOCKS = 256, TOTAL_MEMORY = 301, COMPLETE = 1 };

static struct {
    void *handle;
    size_t size;
} blocks[MAX_BLOCKS];
static size_t used;

static size_t whole_pages(size_t size) { return (size + PAGE - 1) / PAGE * PAGE; }

static bool refuses(size_t size) {
    if (HAS(wraps_beyond_limit) || used + whole_pages(size) <= LIMIT) return false;
    if (HAS(charges_refusals)) used += size;
    return true;
}

static int charge(int result, void **handle, size_t size) {
    if (result != ACL_SUCCESS) return result;
    for (int i = 0; i < MAX_BLOCKS; i++) {
        if (blocks[i].handle) continue;
        blocks[i].handle = *handle;
        blocks[i].size = size;
        used += whole_pages(size);
        return result;
    }
    abort();
}

static void refund(void *handle) {
    for (int i = 0; i < MAX_BLOCKS; i++) {
        if (blocks[i].handle != handle) continue;
        used -= HAS(refunds_less) ? blocks[i].size : whole_pages(blocks[i].size);
        blocks[i].handle = NULL;
    }
}

EXPORT int aclrtMalloc(void **address, size_t size, int policy) {
    if (refuses(size)) return ACL_ERROR_RT_MEMORY_ALLOCATION;
    return charge(NEXT(aclrtMalloc)(address, size, policy), address, size);
}

EXPORT int aclrtMallocAlign32(void **address, size_t size, int policy) {
    if (refuses(size)) return ACL_ERROR_RT_MEMORY_ALLOCATION;
    return charge(NEXT(aclrtMallocAlign32)(address, size, policy), address, size);
}

EXPORT int aclrtMallocPhysical(void **handle, size_t size, void *properties, uint64_t flags) {
    if (refuses(size)) return ACL_ERROR_RT_MEMORY_ALLOCATION;
    const int result = NEXT(aclrtMallocPhysical)(handle, size, properties, flags);
    return HAS(forgets_virtual_memory) ? result : charge(result, handle, size);
}

EXPORT int aclrtFree(void *address) {
    refund(address);
    return NEXT(aclrtFree)(address);
}

EXPORT int aclrtFreePhysical(void *handle) {
    refund(handle);
    return HAS(keeps_pages_asleep) ? ACL_SUCCESS : NEXT(aclrtFreePhysical)(handle);
}

EXPORT int aclrtGetMemInfo(int kind, size_t *free, size_t *total) {
    const int result = NEXT(aclrtGetMemInfo)(kind, free, total);
    *total = LIMIT;
    *free = used > LIMIT && !HAS(wraps_beyond_limit) ? 0 : LIMIT - used;
    if (HAS(reports_stale_figure)) *free = LIMIT;
    return result;
}

EXPORT int aclrtGetDeviceInfo(uint32_t card, int attribute, int64_t *value) {
    const int result = NEXT(aclrtGetDeviceInfo)(card, attribute, value);
    if (attribute == TOTAL_MEMORY) *value = HAS(gives_two_totals) ? 1000000000 : LIMIT;
    return result;
}

EXPORT int aclrtGetDeviceCount(uint32_t *count) {
    const int result = NEXT(aclrtGetDeviceCount)(count);
    if (HAS(counts_too_many_cards)) *count += 1;
    return result;
}

EXPORT int aclrtGetDevice(int32_t *card) {
    const int result = NEXT(aclrtGetDevice)(card);
    if (HAS(gives_physical_id)) *card += 1;
    return result;
}

EXPORT int aclrtQueryEventStatus(void *event, int *status) {
    if (!HAS(completes_early)) return NEXT(aclrtQueryEventStatus)(event, status);
    *status = COMPLETE;
    return ACL_SUCCESS;
}
