// Python arguments as checked C values.
#pragma once

#include <cmath>
#include <cstdint>
#include <limits>
#include <optional>
#include <type_traits>

#include "binding/python/interpreter.hpp"
#include "binding/python/ndarray.hpp"

namespace rocshmem4py {

[[noreturn]] void refuse_type(PyObject *object, const char *name, const char *wanted);
[[noreturn]] void refuse_range(PyObject *object, const char *name, const std::string &range);

// With every check and message, for any object.
template <class T>
__attribute__((noinline)) T convert_number(PyObject *object, const char *name) {
    using Limits = std::numeric_limits<T>;
    if constexpr (std::is_floating_point_v<T>) {
        const double value = PyFloat_AsDouble(object);
        if (value == -1 && PyErr_Occurred()) {
            if (PyErr_ExceptionMatches(PyExc_TypeError)) refuse_type(object, name, "a real number");
            throw PythonError();
        }
        const T narrowed = static_cast<T>(value);
        if (std::isinf(narrowed) && !std::isinf(value)) {
            refuse_range(object, name, text(Limits::lowest(), " to ", Limits::max()));
        }
        return narrowed;
    } else {
        if (!PyLong_Check(object)) {
            if (!PyIndex_Check(object)) refuse_type(object, name, "an integer");
            return convert_number<T>(own(PyNumber_Index(object)).get(), name);
        }
        int overflow = 0;
        const long value = PyLong_AsLongAndOverflow(object, &overflow);
        const bool sign_fits = Limits::is_signed || value >= 0;
        if (overflow == 0 && sign_fits && static_cast<long>(static_cast<T>(value)) == value) {
            return static_cast<T>(value);
        }
        if constexpr (!Limits::is_signed && sizeof(T) == 8) {
            const unsigned long large = PyLong_AsUnsignedLong(object);
            if (!PyErr_Occurred()) return large;
        }
        refuse_range(object, name, text(Limits::min(), " to ", Limits::max()));
    }
}

// A plain int below 2**60, as ranks, sizes and addresses are, or else a negative number.
inline long small_natural(PyObject *object) {
    if (!PyLong_CheckExact(object)) return -1;
#if PY_VERSION_HEX < 0x030C0000
    const digit *digits = reinterpret_cast<PyLongObject *>(object)->ob_digit;
    switch (Py_SIZE(object)) {
        case 0: return 0;
        case 1: return digits[0];
        case 2: return static_cast<long>(digits[1]) << PyLong_SHIFT | digits[0];
        default: return -1;
    }
#else
    int overflow = 0;
    return PyLong_AsLongAndOverflow(object, &overflow);
#endif
}

template <class T>
__attribute__((always_inline)) inline T to_number(PyObject *object, const char *name) {
    if constexpr (std::is_integral_v<T>) {
        const long value = small_natural(object);
        if (value >= 0 && static_cast<long>(static_cast<T>(value)) == value)
            return static_cast<T>(value);
    }
    return convert_number<T>(object, name);
}

// The type of an array's elements. The kinds are NumPy's: 'i', 'u', 'f', or '?' for any other.
struct Element {
    char kind = '?';
    std::size_t bytes = 1;

    template <class T>
    static constexpr Element of() {
        return {std::is_floating_point_v<T> ? 'f' : std::is_signed_v<T> ? 'i' : 'u', sizeof(T)};
    }

    std::string name() const;
};

// Memory that an argument names: a raw address, a host buffer, a tensor or a device array. It
// keeps a buffer alive and in place for as long as it exists.
class Region {
public:
    enum class Place { unknown, host, device };
    static constexpr std::size_t kUnbounded = std::numeric_limits<std::size_t>::max();

    Region(PyObject *object, const char *name) : name(name) {
        if (PyLong_CheckExact(object)) {
            address = reinterpret_cast<char *>(to_number<std::uintptr_t>(object, name));
        } else if (!read_plain_array(object)) {
            read_object(object);
        }
    }
    Region(const Region &) = delete;
    Region &operator=(const Region &) = delete;

    void require_bytes(std::size_t wanted) const {
        if (wanted > bytes) {
            fail(Cause::address, name, " holds ", bytes, " bytes, and the call needs ", wanted);
        }
    }

    // Plain bytes can hold any type, and signedness is ignored, since torch has few unsigned types.
    void require_element(Element wanted) const {
        if (element.bytes == 1) return;
        const bool same_kind = element.kind != '?' && (element.kind == 'f') == (wanted.kind == 'f');
        if (element.bytes != wanted.bytes || !same_kind) refuse_element(wanted);
    }

    const char *name;
    char *address = nullptr;
    std::size_t bytes = kUnbounded;
    Element element;
    Place place = Place::unknown;
    bool read_only = false;

private:
    struct ReleaseView {
        void operator()(Py_buffer *view) const;
    };

    // False if it is no contiguous NumPy array of numbers. The caller's reference keeps it in
    // place.
    bool read_plain_array(PyObject *object) {
        const NumpyArray *array = NumpyArray::from(object);
        if (!array || !(array->flags & NumpyArray::kContiguous)) return false;
        const std::size_t element_bytes = array->dtype->number_bytes();
        if (element_bytes == 0) return false;
        address = array->data;
        element = {array->dtype->kind, element_bytes};
        bytes = element_bytes;
        for (int axis = 0; axis < array->axes; ++axis) bytes *= array->shape[axis];
        place = Place::host;
        read_only = !(array->flags & NumpyArray::kWriteable);
        return true;
    }

    void read_object(PyObject *object);
    void read_buffer(PyObject *object);
    void read_tensor(PyObject *object);
    void read_device_array(PyObject *interface);
    [[noreturn]] void refuse_element(Element wanted) const;
    [[noreturn]] void refuse_strides() const;

    std::unique_ptr<Py_buffer, ReleaseView> view_;
};

}  // namespace rocshmem4py
