// The values of atomics, between Python, C and the bit patterns that transports carry.
#pragma once

#include <cstring>

#include "binding/python/arguments.hpp"

namespace rocshmem4py {

template <class T>
std::uint64_t to_bits(T value) {
    std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t> bits;
    std::memcpy(&bits, &value, sizeof bits);
    return bits;
}

template <class T>
T from_bits(std::uint64_t bits) {
    const std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t> narrow = bits;
    T value;
    std::memcpy(&value, &narrow, sizeof value);
    return value;
}

template <class T>
PyObject *to_python(T value) {
    if constexpr (std::is_floating_point_v<T>) {
        return PyFloat_FromDouble(value);
    } else if constexpr (std::is_signed_v<T>) {
        return PyLong_FromLong(value);
    } else {
        return PyLong_FromUnsignedLong(value);
    }
}

}  // namespace rocshmem4py
