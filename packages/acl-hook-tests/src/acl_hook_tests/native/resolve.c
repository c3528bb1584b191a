// Finding the function that a wrapper stands in front of.
#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <string.h>

#include "interposer.h"

static const char *file_of(const void *address) {
    Dl_info info;
    return dladdr(address, &info) && info.dli_fname ? info.dli_fname : "";
}

bool path_beside_library(char *path, size_t size, const char *name) {
    const char *own = file_of(symbols);
    const char *slash = strrchr(own, '/');
    return slash && (size_t)snprintf(path, size, "%.*s/%s", (int)(slash - own), own, name) < size;
}

typedef struct {
    const char *own;
    bool is_past_own;
    int to_skip;
    char path[PATH_MAX];
} Search;

static int take_later_library(struct dl_phdr_info *library, size_t size, void *data) {
    (void)size;
    Search *search = data;
    if (!search->is_past_own) {
        search->is_past_own = strcmp(library->dlpi_name, search->own) == 0;
        return 0;
    }
    if (search->to_skip-- > 0) return 0;
    snprintf(search->path, sizeof search->path, "%s", library->dlpi_name);
    return 1;
}

// Earlier libraries are left out: a hook among them would call back here for ever.
static void *find_in_later_libraries(const char *name) {
    for (int place = 0;; place++) {
        // dlopen must not run inside the walk, which holds one of the loader's locks.
        Search search = {.own = file_of(symbols), .to_skip = place};
        if (!dl_iterate_phdr(take_later_library, &search)) return NULL;
        void *library = dlopen(search.path, RTLD_LAZY | RTLD_NOLOAD);
        if (!library) continue;
        void *function = dlsym(library, name);
        // The handle stays open, so that the function cannot be unloaded.
        if (function && strcmp(file_of(function), search.path) == 0) return function;
        dlclose(library);
    }
}

static void *find_in_runtime(const char *name, int flags) {
    void *runtime = dlopen("libascendcl.so", RTLD_LAZY | flags);
    return runtime ? dlsym(runtime, name) : NULL;
}

// RTLD_NEXT searches the global scope only, and Python loads its extensions outside it.
void *find_next(const char *name) {
    void *function = dlsym(RTLD_NEXT, name);
    if (!function) function = find_in_runtime(name, RTLD_NOLOAD);
    if (!function) function = find_in_later_libraries(name);
    if (!function) function = find_in_runtime(name, 0);
    dlerror();  // the program must not read our misses as its own
    return function;
}
