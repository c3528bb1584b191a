// Finding the user's Python line. The functions are looked up, so that C programs can link too.
#include <dlfcn.h>

#include <string_view>

#include "runtime/base/entry.h"
#include "runtime/base/findings.h"
#include "runtime/base/settings.h"

namespace aclsim {
namespace {

#define PYTHON_FUNCTION(result, name, ...) \
    result (*name)(__VA_ARGS__) = reinterpret_cast<decltype(name)>(dlsym(RTLD_DEFAULT, #name))

struct Python {
    PYTHON_FUNCTION(int, Py_IsInitialized, void);
    PYTHON_FUNCTION(void *, PyGILState_GetThisThreadState, void);
    PYTHON_FUNCTION(int, PyGILState_Ensure, void);
    PYTHON_FUNCTION(void, PyGILState_Release, int);
    PYTHON_FUNCTION(void *, PyThreadState_GetFrame, void *);
    PYTHON_FUNCTION(void *, PyFrame_GetBack, void *);
    PYTHON_FUNCTION(void *, PyFrame_GetCode, void *);
    PYTHON_FUNCTION(int, PyFrame_GetLineNumber, void *);
    PYTHON_FUNCTION(void *, PyUnicode_InternFromString, const char *);
    PYTHON_FUNCTION(void *, PyObject_GetAttr, void *, void *);
    PYTHON_FUNCTION(const char *, PyUnicode_AsUTF8, void *);
    PYTHON_FUNCTION(void, PyErr_Clear, void);
    PYTHON_FUNCTION(void, Py_DecRef, void *);
    void *co_filename = nullptr;
};

bool belongs_to_the_stack(std::string_view file) {
    for (const char *folder : {"/torch/", "/torch_npu/", "/triton/", "/acl_sim/"}) {
        if (file.find(folder) != file.npos) return true;
    }
    return false;
}

const char *user_line(Python &python, void *frame) {
    if (!python.co_filename) python.co_filename = python.PyUnicode_InternFromString("co_filename");
    void *code = python.PyFrame_GetCode(frame);
    void *name = python.PyObject_GetAttr(code, python.co_filename);
    const char *file = name ? python.PyUnicode_AsUTF8(name) : nullptr;
    const char *line = nullptr;
    if (!file) {
        python.PyErr_Clear();
    } else if (!belongs_to_the_stack(file)) {
        line =
            intern(std::string(file) + ':' + std::to_string(python.PyFrame_GetLineNumber(frame)));
    }
    python.Py_DecRef(name);
    python.Py_DecRef(code);
    return line;
}

}  // namespace

// It takes the GIL, so it must be called before the runtime's lock is taken.
ACL_API const char *aclsimCallSite() {
    if (!settings().check) return nullptr;
    static Python python;
    if (!python.Py_IsInitialized || !python.Py_IsInitialized()) return nullptr;
    void *thread = python.PyGILState_GetThisThreadState();
    if (!thread) return nullptr;
    const int gil = python.PyGILState_Ensure();
    const char *line = nullptr;
    for (void *frame = python.PyThreadState_GetFrame(thread); frame;) {
        line = user_line(python, frame);
        void *caller = line ? nullptr : python.PyFrame_GetBack(frame);
        python.Py_DecRef(frame);
        frame = caller;
    }
    python.PyGILState_Release(gil);
    return line;
}

}  // namespace aclsim
