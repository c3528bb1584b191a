// The binding's dealings with the interpreter: references, the GIL and exceptions.
#pragma once

#include <Python.h>

#include <exception>
#include <memory>

#include "interface/error.hpp"

namespace rocshmem4py {

// Python's error indicator is already set.
struct __attribute__((visibility("default"))) PythonError : std::exception {};

struct Release {
    void operator()(PyObject *object) const { Py_DECREF(object); }
};
using Reference = std::unique_ptr<PyObject, Release>;

inline Reference own(PyObject *object) {
    if (!object) throw PythonError();
    return Reference(object);
}

std::string repr(PyObject *object);

void add_exception_classes(PyObject *module);
void set_python_error(const Error &error);

// Runs Python's signal handlers from a thread that has released the GIL.
void check_signals();

// Takes the GIL back. A daemon thread that wakes during shutdown stays here.
void restore_thread(PyThreadState *state);

inline std::unique_ptr<PyThreadState, decltype(&restore_thread)> release_gil() {
    return {PyEval_SaveThread(), restore_thread};
}

}  // namespace rocshmem4py
