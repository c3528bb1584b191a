// Notes the first call of a function whose signature is unknown, and passes every call on.
// On x86-64 and aarch64, forwarding all argument registers and some of the stack serves any
// function that takes up to 40 words and returns an integer or a pointer.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "interposer.h"

#define EIGHT(type, x) \
    type x##0, type x##1, type x##2, type x##3, type x##4, type x##5, type x##6, type x##7
#define ALL(word, real) \
    EIGHT(real, f), EIGHT(word, a), EIGHT(word, b), EIGHT(word, c), EIGHT(word, d), EIGHT(word, e)

static void *first_call(const char *name) {
    FILE *file = fopen(getenv("CALL_LOG"), "ae");
    if (file) {
        fprintf(file, "%s\n", name);
        fclose(file);
    }
    return dlsym(RTLD_NEXT, name);
}

#define LOG_FIRST_CALL(name)                   \
    EXPORT long name(ALL(long, double)) {      \
        static __typeof__(name) *_Atomic next; \
        if (!next) next = first_call(#name);   \
        return next(ALL(, ));                  \
    }
