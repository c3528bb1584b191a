// Functions that CPython calls directly. pybind11's dispatcher costs more than an atomic does.
#pragma once

#include <array>
#include <cstddef>

#include "binding/python/interpreter.hpp"

namespace rocshmem4py {

using FastFunction = PyObject *(*)(PyObject *, PyObject *const *, Py_ssize_t, PyObject *);

constexpr std::size_t kMaxParameters = 8;

struct Parameters {
    std::array<const char *, kMaxParameters> names;
    std::size_t required;  // the rest default to None

    constexpr std::size_t count() const {
        std::size_t found = 0;
        while (found < names.size() && names[found]) ++found;
        return found;
    }
};

// Puts keywords and defaults in their positions, or throws.
std::array<PyObject *, kMaxParameters> arrange(const Parameters &parameters,
                                               PyObject *const *arguments, std::size_t given,
                                               PyObject *keywords);

// Apart, so that the usual call needs no room on the stack for it.
PyObject *call_arranged(const Parameters &parameters, PyObject *(*body)(PyObject *const *),
                        PyObject *const *arguments, std::size_t given, PyObject *keywords)
    __attribute__((cold, noinline));

template <const Parameters &parameters, PyObject *(*body)(PyObject *const *)>
PyObject *fastcall(PyObject *, PyObject *const *arguments, Py_ssize_t given, PyObject *keywords) {
    constexpr Py_ssize_t kCount = parameters.count();
    try {
        if (given == kCount && !keywords) return body(arguments);
        return call_arranged(parameters, body, arguments, given, keywords);
    } catch (const Error &error) {
        set_python_error(error);
    } catch (const PythonError &) {
    } catch (const std::exception &error) {
        PyErr_SetString(PyExc_RuntimeError, error.what());
    }
    return nullptr;
}

void add_function(PyObject *module, const std::string &name, const Parameters &parameters,
                  FastFunction function, const std::string &doc);

template <const Parameters &parameters, PyObject *(*body)(PyObject *const *)>
void define(PyObject *module, const std::string &name, const std::string &doc) {
    add_function(module, name, parameters, fastcall<parameters, body>, doc);
}

void define_atomics(PyObject *module);
void define_waits(PyObject *module);
void define_transfers(PyObject *module);
void define_barriers(PyObject *module);

}  // namespace rocshmem4py
