// The start of NumPy's array and dtype objects, which is part of its C ABI in versions 1 and 2.
// Reading it takes a fraction of the time that an export through the buffer protocol does.
#pragma once

#include <Python.h>

#include <cstring>

namespace rocshmem4py {

struct NumpyDtype {
    PyObject base;
    PyTypeObject *scalar_type;
    char kind;
    char code;
    char byte_order;

    // 0 unless it is an integer or a float that the calls know, in this machine's byte order.
    std::size_t number_bytes() const {
        if (byte_order != '=' && byte_order != '|') return 0;
        switch (code) {
            case 'b':
            case 'B': return 1;
            case 'h':
            case 'H':
            case 'e': return 2;
            case 'i':
            case 'I':
            case 'f': return 4;
            case 'l':
            case 'L':
            case 'q':
            case 'Q':
            case 'd': return 8;
            default: return 0;
        }
    }
};

struct NumpyArray {
    static constexpr int kContiguous = 0x1;
    static constexpr int kWriteable = 0x400;

    // Null for anything else, subclasses included. It needs no import of NumPy.
    static const NumpyArray *from(PyObject *object) {
        static const PyTypeObject *ndarray = nullptr;
        const PyTypeObject *type = Py_TYPE(object);
        if (!ndarray && !(type->tp_flags & Py_TPFLAGS_HEAPTYPE) &&
            std::strcmp(type->tp_name, "numpy.ndarray") == 0) {
            ndarray = type;
        }
        return type == ndarray ? reinterpret_cast<const NumpyArray *>(object) : nullptr;
    }

    PyObject base;
    char *data;
    int axes;
    const Py_ssize_t *shape;
    const Py_ssize_t *strides;
    PyObject *owner;
    const NumpyDtype *dtype;
    int flags;
};

}  // namespace rocshmem4py
