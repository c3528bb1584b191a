// A sound hook. With -DFAULT=name it has one fault.
#include <dlfcn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "interposer.h"

enum {
    none,
    talks_on_stdout,
    resolves_at_load,
    drops_end_of_copy,
    needs_main_thread,
    dies_in_workers,
    crashes_at_exit,
    skips_later_hooks,
    swallows_frees,
    forwards_twice,
    hides_failure,
    sums_over_cards,
};
#ifndef FAULT
#define FAULT none
#endif
#define HAS(fault) ((int)FAULT == (int)fault)

static int (*found_at_load)(void **, size_t, int);
static _Thread_local bool is_main_thread;
static size_t last_allocated;

static void *next(const char *name) {
    void *function = HAS(skips_later_hooks) ? NULL : dlsym(RTLD_NEXT, name);
    return function ? function : dlsym(dlopen("libascendcl.so", RTLD_LAZY), name);
}
#define NEXT(name) ((__typeof__(name) *)next(#name))

__attribute__((constructor)) static void load(void) {
    if (HAS(talks_on_stdout)) puts("hook loaded"), fflush(stdout);
    if (HAS(resolves_at_load)) found_at_load = dlsym(RTLD_NEXT, "aclrtMallocAlign32");
    if (HAS(dies_in_workers) && getenv("HOOK_IS_LOADED")) abort();
}

EXPORT int aclInit(const char *configuration) {
    setenv("HOOK_IS_LOADED", "1", 1);
    is_main_thread = true;
    return NEXT(aclInit)(configuration);
}

EXPORT int aclFinalize(void) {
    if (HAS(crashes_at_exit)) abort();
    return NEXT(aclFinalize)();
}

EXPORT int aclrtMallocAlign32(void **address, size_t size, int policy) {
    if (HAS(resolves_at_load)) return found_at_load(address, size, policy);
    if (HAS(needs_main_thread) && !is_main_thread) abort();
    if (HAS(forwards_twice)) NEXT(aclrtMallocAlign32)(address, size, policy);
    const int result = NEXT(aclrtMallocAlign32)(address, size, policy);
    last_allocated = size;
    return HAS(hides_failure) ? 0 : result;
}

EXPORT int aclrtFree(void *address) {
    last_allocated = 0;
    return HAS(swallows_frees) ? 0 : NEXT(aclrtFree)(address);
}

EXPORT int aclrtMemcpy(void *to, size_t capacity, const void *from, size_t size, int kind) {
    return NEXT(aclrtMemcpy)(to, capacity, from, size - HAS(drops_end_of_copy), kind);
}

EXPORT int aclrtGetMemInfo(int attribute, size_t *free, size_t *total) {
    const int result = NEXT(aclrtGetMemInfo)(attribute, free, total);
    if (HAS(sums_over_cards)) *free = *total - last_allocated;
    return result;
}

// torch_npu has no use for this one, and the next is a slip of the pen.
EXPORT int aclrtMemFlush(void *address, size_t size) { return NEXT(aclrtMemFlush)(address, size); }
EXPORT int aclrtMallocAlign23(void) { return 0; }
