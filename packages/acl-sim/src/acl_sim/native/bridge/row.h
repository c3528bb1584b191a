/* Between the generated functions and the bridge that runs them with ATen. */
#pragma once

#include "../aclsim.h"

#ifdef __cplusplus
extern "C" {
#endif

/* operators/row/model.py names one for each type of the table. */
typedef enum {
    ACLSIM_TENSOR,
    ACLSIM_TENSORS,
    ACLSIM_SCALAR,
    ACLSIM_SCALARS,
    ACLSIM_INTS,
    ACLSIM_BOOLS,
    ACLSIM_REALS,
    ACLSIM_INT,
    ACLSIM_BOOL,
    ACLSIM_REAL,
    ACLSIM_TEXT,
    ACLSIM_DTYPE,
} aclsimKind;

/* In the order of FAMILIES in operators/row/facts.py. */
typedef enum {
    ACLSIM_910B,
    ACLSIM_910_93,
    ACLSIM_950,
    ACLSIM_310P,
    ACLSIM_910A,
    ACLSIM_FAMILY_COUNT,
} aclsimFamily;

/* What a card takes as one tensor. Zero stands for no limit. */
typedef struct {
    uint64_t dtypes; /* a bit for each aclDataType */
    uint8_t max_rank;
    uint8_t max_strided_rank; /* for a view that is not contiguous */
    uint8_t refuses_private_formats;
    /* For an output: what the card requires of it, given the result. */
    uint8_t takes_only_casts;
    uint8_t takes_only_its_shape;
} aclsimLimits;

/* A body or a rule. It takes all the row's parameters. */
typedef struct {
    const char *script;      /* TorchScript that defines `kernel`, or else null */
    const char *python_name; /* under which operators/row/user.py registers a function */
    void *compiled;          /* the bridge's */
} aclsimCode;

typedef struct {
    const char *name;
    aclsimKind kind;
    int is_optional; /* for a list of tensors: its elements are */
    int is_written;
    int is_in_body; /* the body takes it, as it need not an output */
    int is_updated; /* it is written, and what it held before may matter */
    int is_placed;  /* an indexing call moves it, or writes in it: it holds no indices */
    aclsimLimits limits[ACLSIM_FAMILY_COUNT];
    aclsimCode *places; /* which parts of the tensor the call touches, or null for all */
} aclsimParameter;

/* What a card makes of the call. `Kernels` in operators/row/model.py explains the fields. */
typedef struct {
    int count;
    uint64_t workspace;
    int promotes;
    int takes_views[ACLSIM_FAMILY_COUNT];
    int alpha; /* a parameter's place, or -1 */
    uint64_t axpy_dtypes[ACLSIM_FAMILY_COUNT];
} aclsimKernels;

/* What --shapes-only must know of a row. `Role` in operators/outlines.py explains them. */
typedef enum {
    ACLSIM_COMPUTES,
    ACLSIM_CHOOSES,
    ACLSIM_FILLS,
    ACLSIM_CONVERTS,
    ACLSIM_DRAWS_A_MASK,
    ACLSIM_REPLACES_PLACES,
} aclsimRole;

typedef struct {
    const char *name;
    const aclsimParameter *parameters;
    size_t parameter_count;
    aclsimCode body;
    aclsimCode *rules;
    size_t rule_count;
    const aclsimKernels *kernels; /* null for a compiled operator, which has no workspace */
    int sets_shapes; /* its results' shapes depend on the data, so the call waits for them */
    int in_float32;  /* the body reads half-precision tensors as float32 */
    int shape_error; /* the card's code for shapes that the body rejects; 0 not to ask the body */
    int refuses_empty_axes; /* it checks a call with an empty tensor, rather than skip it */
    aclsimRole role;
    aclsimCode *outline;    /* runs in place of a body that --shapes-only leaves out, or null */
    uint64_t calls, tiling; /* the bridge's */
} aclsimRow;

typedef union {
    const void *pointer;
    int64_t integer;
    double real;
} aclsimValue;

ACLSIM_API int aclsimPlan(aclsimRow *row, const aclsimValue *values, uint64_t *workspace_size,
                          void **executor);
ACLSIM_API int aclsimExecute(void *workspace, uint64_t workspace_size, void *executor,
                             void *stream);
/* These fail, naming the operator, except under --shapes-only. */
ACLSIM_API int aclsimPlanWithoutRow(const char *name);
ACLSIM_API int aclsimExecuteWithoutRow(const char *name, void *stream);
/* Lets aclopCompileAndExecute find the row. */
ACLSIM_API void aclsimAddCompiledRow(aclsimRow *row);

#ifdef __cplusplus
}
#endif
