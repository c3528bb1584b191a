// Atomics that a library lacks, or gets wrong, made from two that it has.
#pragma once

#include "atomic_table.hpp"

namespace rocshmem4py {

constexpr bool is_bitwise(AtomicOp op) {
    return op == AtomicOp::bit_and || op == AtomicOp::bit_or || op == AtomicOp::bit_xor;
}

constexpr std::uint64_t updated(AtomicOp op, std::uint64_t old, std::uint64_t value) {
    if (op == AtomicOp::bit_and) return old & value;
    if (op == AtomicOp::bit_or) return old | value;
    if (op == AtomicOp::bit_xor) return old ^ value;
    return value;
}

// Does a fetch, a swap or a bitwise operation through `primitive(atomic, value, cond)`. It works on
// bit patterns, which keeps NaN and -0.0 intact.
template <class Primitive>
std::uint64_t compare_swap_loop(Atomic atomic, std::uint64_t value, const Primitive &primitive) {
    const AtomicType bits = atomic.width == 4 ? AtomicType::uint32_ : AtomicType::uint64_;
    std::uint64_t old = primitive({AtomicOp::fetch, bits, atomic.width, true}, 0, 0);
    if (atomic.op == AtomicOp::fetch) return old;
    const Atomic compare_swap{AtomicOp::compare_swap, bits, atomic.width, true};
    for (;;) {
        const std::uint64_t found = primitive(compare_swap, updated(atomic.op, old, value), old);
        if (found == old) return old;
        old = found;
    }
}

}  // namespace rocshmem4py
