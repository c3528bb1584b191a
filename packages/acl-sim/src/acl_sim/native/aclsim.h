/* What the simulated runtime offers beyond CANN's interface: a way to launch host code as a kernel.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define ACLSIM_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
    ACLSIM_READ,
    ACLSIM_WRITE,
    ACLSIM_MAP, /* only translated and checked: it takes no part in races */
} aclsimAccessMode;

/* A strided view of device or pinned memory. */
typedef struct {
    const void *address;
    const void *limit; /* the end of the storage that holds the view, or null if unknown */
    int64_t element_size;
    int64_t rank;
    const int64_t *sizes;
    const int64_t *strides; /* in elements */
    aclsimAccessMode mode;
} aclsimAccess;

typedef struct {
    const char *name;
    const char *call_site; /* from aclsimCallSite, or null */
    const aclsimAccess *accesses;
    size_t access_count;
    /* Gets each access's host address. Returns null, or the reason for which the kernel failed. */
    const char *(*run)(void *data, void *const *host_addresses);
    /* Called, with the runtime locked, once `run` can no longer be. May be null. */
    void (*release)(void *data);
    void *data;
    /* Non-zero if `run` takes the GIL or calls the runtime: it then runs unlocked. */
    int is_host_code;
    /* How many kernels a card would launch for this one, which task groups count. 0 means 1. */
    size_t kernel_count;
    /* Non-zero if, under --shapes-only, `run` keeps the record of shapes_only.h itself. */
    int tracks_values;
} aclsimKernel;

/* Queues or captures a kernel. It copies the description, and owns `data` even if it fails. */
ACLSIM_API int aclsimLaunch(const aclsimKernel *kernel, void *stream);
/* A `release` for callers that cannot run under the runtime's lock: sets the int at `data` to 1. */
ACLSIM_API void aclsimMarkReleased(void *data);
/* From inside `run`: one more access, for a kernel that learns from its data what it touches. It is
 * checked as the declared ones are. Returns its host address, or null if it is in no allocation. */
ACLSIM_API void *aclsimAccessNow(const aclsimAccess *access);
/* Under --check or for a summary, the user's Python lines in this thread, innermost first and one
 * to a line; otherwise null. Never freed. */
ACLSIM_API const char *aclsimCallSite(void);
/* Under --check these stand around the handing of a copy or collective to another thread. That
 * call then gets this thread's call site, and the second function waits for it to be made. */
ACLSIM_API void aclsimExpectCall(void);
ACLSIM_API void aclsimAwaitCall(void);
/* For the end of a test: runs all work that can run, and lets a failed card work again. --check
 * then starts afresh, and reports a repeated hazard again. */
ACLSIM_API int aclsimSettle(void);
/* Leaves the message for aclGetRecentErrMsg, and returns the code. */
ACLSIM_API int aclsimFail(int code, const char *message);
/* Fails, naming the call. */
ACLSIM_API int aclsimNotModelled(const char *name);
/* Its presence tells a process which runtime it has really loaded. */
ACLSIM_API int aclsimIsSimulator(void);

#ifdef __cplusplus
}
#endif
