// The one table from which the atomics, the waits and the vendor's calls are made.
#pragma once

#include <cstddef>
#include <cstdint>

namespace rocshmem4py {

// Families of operations. A type offers those in its mask.
enum Family : unsigned {
    kSets = 1,      // set
    kReads = 2,     // fetch, swap; also wait_until and test
    kAdds = 4,      // add, inc
    kCounts = 8,    // fetch_add, fetch_inc, compare_swap
    kBitwise = 16,  // and, or, xor and their fetching forms
    kInteger = kSets | kReads | kAdds | kCounts,
};

// ROW(name, C type, families)
#define ROCSHMEM4PY_ATOMIC_TYPES(ROW)               \
    ROW(int, int, kInteger)                         \
    ROW(long, long, kInteger)                       \
    ROW(longlong, long long, kSets | kAdds)         \
    ROW(uint32, std::uint32_t, kInteger | kBitwise) \
    ROW(uint64, std::uint64_t, kInteger | kBitwise) \
    ROW(size, std::size_t, kInteger)                \
    ROW(ptrdiff, std::ptrdiff_t, kInteger)          \
    ROW(float, float, kSets | kReads)               \
    ROW(double, double, kSets | kReads)

enum class AtomicType : std::uint8_t {
#define ROW(name, Type, families) name##_,
    ROCSHMEM4PY_ATOMIC_TYPES(ROW)
#undef ROW
};

enum class AtomicOp : std::uint8_t {
    fetch,
    swap,
    compare_swap,
    add,
    inc,
    bit_and,
    bit_or,
    bit_xor
};

// One atomic operation. Its operands and its result travel as zero-extended bit patterns.
struct Atomic {
    AtomicOp op;
    AtomicType type;
    std::uint8_t width;
    bool fetches;
};

constexpr Atomic kSignalSet{AtomicOp::swap, AtomicType::uint64_, 8, false};
constexpr Atomic kSignalAdd{AtomicOp::add, AtomicType::uint64_, 8, false};

}  // namespace rocshmem4py
