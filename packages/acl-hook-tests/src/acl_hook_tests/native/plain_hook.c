// A hook as most people write one: it forwards with RTLD_NEXT, and knows no other way.
// It appends "name address size" to the file that PLAIN_HOOK_LOG names, for each call.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "interposer.h"

static void note(const char *name, const void *address, size_t size) {
    FILE *file = fopen(getenv("PLAIN_HOOK_LOG"), "ae");
    if (!file) return;
    fprintf(file, "%s %ju %zu\n", name, (uintmax_t)(uintptr_t)address, size);
    fclose(file);
}

static int unresolved(void) {
    note("unresolved", NULL, 0);
    return ACL_ERROR_RT_INTERNAL_ERROR;
}

EXPORT int aclrtMallocAlign32(void **address, size_t size, int policy) {
    __typeof__(aclrtMallocAlign32) *next = dlsym(RTLD_NEXT, __func__);
    if (!next) return unresolved();
    const int result =
        size < REFUSE_FROM ? next(address, size, policy) : ACL_ERROR_RT_MEMORY_ALLOCATION;
    note(__func__, result == ACL_SUCCESS ? *address : NULL, size);
    return result;
}

EXPORT int aclrtFree(void *address) {
    __typeof__(aclrtFree) *next = dlsym(RTLD_NEXT, __func__);
    if (!next) return unresolved();
    note(__func__, address, 0);
    return next(address);
}
