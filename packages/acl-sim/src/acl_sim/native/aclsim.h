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
} aclsimKernel;

/* Queues or captures a kernel. It copies the description, and owns `data` even if it fails. */
ACLSIM_API int aclsimLaunch(const aclsimKernel *kernel, void *stream);
/* A `release` for callers that cannot run under the runtime's lock: sets the int at `data` to 1. */
ACLSIM_API void aclsimMarkReleased(void *data);
/* Under --check, the Python line that this thread is running; otherwise null. Never freed. */
ACLSIM_API const char *aclsimCallSite(void);
/* Leaves the message for aclGetRecentErrMsg, and returns the code. */
ACLSIM_API int aclsimFail(int code, const char *message);
/* Fails, naming the call. */
ACLSIM_API int aclsimNotModelled(const char *name);
/* Its presence tells a process which runtime it has really loaded. */
ACLSIM_API int aclsimIsSimulator(void);

#ifdef __cplusplus
}
#endif
