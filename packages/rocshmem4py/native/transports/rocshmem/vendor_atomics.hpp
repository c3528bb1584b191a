// rocSHMEM's host atomics. Its backends implement the arithmetic ones and compare-and-swap; set,
// swap and the bitwise ones are declared but reach no implementation, so they are loops here.
#pragma once

#include <rocshmem/rocshmem.hpp>

#include "interface/compare_swap_loop.hpp"
#include "interface/transport.hpp"

namespace rocshmem4py {

// The vendor's calls for one type, so that each of its typed entry points is the one exercised.
#define ROCSHMEM4PY_ADDS(name, Type)                                                        \
    if (!atomic.fetches && atomic.op == AtomicOp::inc) {                                    \
        rocshmem::rocshmem_##name##_atomic_inc(static_cast<Type *>(dest), pe);              \
        return 0;                                                                           \
    }                                                                                       \
    if (!atomic.fetches && atomic.op == AtomicOp::add) {                                    \
        rocshmem::rocshmem_##name##_atomic_add(static_cast<Type *>(dest), (Type)value, pe); \
        return 0;                                                                           \
    }

#define ROCSHMEM4PY_INTEGER(name, Type)                                                            \
    case AtomicType::name##_: {                                                                    \
        ROCSHMEM4PY_ADDS(name, Type)                                                               \
        using Bits = std::make_unsigned_t<Type>;                                                   \
        Type *word = static_cast<Type *>(dest);                                                    \
        switch (atomic.op) {                                                                       \
            case AtomicOp::fetch: return Bits(rocshmem::rocshmem_##name##_atomic_fetch(word, pe)); \
            case AtomicOp::add:                                                                    \
                return Bits(rocshmem::rocshmem_##name##_atomic_fetch_add(word, Type(value), pe));  \
            case AtomicOp::inc:                                                                    \
                return Bits(rocshmem::rocshmem_##name##_atomic_fetch_inc(word, pe));               \
            case AtomicOp::compare_swap:                                                           \
                return Bits(rocshmem::rocshmem_##name##_atomic_compare_swap(word, Type(cond),      \
                                                                            Type(value), pe));     \
            default: break;                                                                        \
        }                                                                                          \
        break;                                                                                     \
    }

inline std::uint64_t vendor_atomic(Atomic atomic, void *dest, std::uint64_t value,
                                   std::uint64_t cond, int pe) {
    switch (atomic.type) {
        ROCSHMEM4PY_INTEGER(int, int)
        ROCSHMEM4PY_INTEGER(long, long)
        ROCSHMEM4PY_INTEGER(uint32, std::uint32_t)
        ROCSHMEM4PY_INTEGER(uint64, std::uint64_t)
        ROCSHMEM4PY_INTEGER(size, std::size_t)
        ROCSHMEM4PY_INTEGER(ptrdiff, std::ptrdiff_t)
        case AtomicType::longlong_: ROCSHMEM4PY_ADDS(longlong, long long) break;
        case AtomicType::float_:
        case AtomicType::double_: break;
    }

    return compare_swap_loop(atomic, value, [&](Atomic step, auto operand, auto expected) {
        return vendor_atomic(step, dest, operand, expected, pe);
    });
}

#undef ROCSHMEM4PY_INTEGER
#undef ROCSHMEM4PY_ADDS

}  // namespace rocshmem4py
