/* Between the generated functions and the bridge that runs them with ATen. */
#pragma once

#include "../aclsim.h"

#ifdef __cplusplus
extern "C" {
#endif

/* operators/signature.py names one for each type of the table. */
typedef enum {
    ACLSIM_TENSOR,
    ACLSIM_TENSORS,
    ACLSIM_SCALAR,
    ACLSIM_SCALARS,
    ACLSIM_INTS,
    ACLSIM_BOOLS,
    ACLSIM_INT,
    ACLSIM_BOOL,
    ACLSIM_REAL,
    ACLSIM_TEXT,
    ACLSIM_DTYPE,
} aclsimKind;

typedef struct {
    const char *name;
    aclsimKind kind;
    int is_optional; /* for a list of tensors: its elements are */
    int is_written;
} aclsimParameter;

typedef struct {
    const char *name;
    const aclsimParameter *parameters;
    size_t parameter_count;
    const char *script; /* TorchScript that defines `kernel` */
    int sets_shapes;    /* its results' shapes depend on the data, so the call waits for them */
    void *compiled;     /* the bridge's */
} aclsimRow;

typedef union {
    const void *pointer;
    int64_t integer;
    double real;
} aclsimValue;

ACLSIM_API int aclsimPlan(aclsimRow *row, const aclsimValue *values, uint64_t *workspace,
                          void **executor);
ACLSIM_API int aclsimExecute(void *executor, void *stream);
/* Lets aclopCompileAndExecute find the row. */
ACLSIM_API void aclsimAddCompiledRow(aclsimRow *row);

#ifdef __cplusplus
}
#endif
