/* What the runtime offers to --shapes-only, and to the summary of a run. */
#pragma once

#include "aclsim.h"

#ifdef __cplusplus
extern "C" {
#endif

/* How far some bytes of a card can be trusted, from most to least. */
typedef enum {
    ACLSIM_VALUES_ZERO, /* truly zeros, which take no host memory */
    ACLSIM_VALUES_REAL,
    ACLSIM_VALUES_BALANCED, /* they follow from a choice that was made balanced */
    ACLSIM_VALUES_MADE_UP,  /* they follow from values that were not computed */
    ACLSIM_VALUES_ABSENT,   /* not computed and not stored: they read as zeros */
} aclsimValues;

/* What is computed from such values is itself stored. */
static inline aclsimValues computed_from(aclsimValues inputs) {
    if (inputs == ACLSIM_VALUES_ZERO) return ACLSIM_VALUES_REAL;
    return inputs == ACLSIM_VALUES_ABSENT ? ACLSIM_VALUES_MADE_UP : inputs;
}

enum {
    /* Beyond these sizes a tensor is large, and work on it is not computed. */
    ACLSIM_SMALL_FLOAT_BYTES = 256 << 10,
    ACLSIM_SMALL_INTEGER_BYTES = 1 << 30,
};

/* These four are for the `run` of a kernel that tracks its values. */
/* The least trusted of the view's bytes. */
ACLSIM_API aclsimValues aclsimValuesOf(const aclsimAccess *view);
/* Before the view is read: makes its absent bytes zeros. */
ACLSIM_API void aclsimPrepareValues(const aclsimAccess *view);
/* After it was written, or instead of that. Zeros are written by this call. */
ACLSIM_API void aclsimSetValues(const aclsimAccess *view, aclsimValues values);
/* For a view of which unknown parts were written: none of it is then trusted more than this. */
ACLSIM_API void aclsimDoubtValues(const aclsimAccess *view, aclsimValues values);

/* summary/notes.py has a name for each. */
typedef enum {
    ACLSIM_NOTE_REFUSED,
    ACLSIM_NOTE_NOT_MODELLED,
    ACLSIM_NOTE_HOST_READ,
    ACLSIM_NOTE_SHAPE,
    ACLSIM_NOTE_BALANCED,
    ACLSIM_NOTE_FAKE_GROUP,
} aclsimNoteKind;

/* A line for the summary. Of those with one kind, call and call site, the first is kept. */
ACLSIM_API void aclsimNote(aclsimNoteKind kind, const char *call, const char *call_site,
                           const char *detail);

/* The rest is for native/watcher, which sees what only torch_npu knows. */
/* This thread's copies from the host hold floating-point numbers, until further notice. */
ACLSIM_API void aclsimSetCopiesFloats(int copies_floats);
/* The call site to use in this thread while it has no Python frames. May be null. */
ACLSIM_API void aclsimSetBackwardSite(const char *call_site);
/* The same for torch_npu's task queue, while the thread that feeds it waits. */
ACLSIM_API void aclsimSetQueuedSite(const char *call_site);
/* The caching allocator gave out a block, or took one back if `bytes` is negative. */
ACLSIM_API void aclsimCountAllocated(int device, int64_t bytes, const char *call_site);
ACLSIM_API void aclsimCountReserved(int device, int64_t bytes);
ACLSIM_API void aclsimCountOutOfMemory(int device, uint64_t bytes, const char *call_site);
/* Takes the memory that a communicator would, or gives it back. */
ACLSIM_API int aclsimHoldCommunicatorMemory(int device, void **holder);
ACLSIM_API void aclsimReleaseCommunicatorMemory(void *holder);

#ifdef __cplusplus
}
#endif
