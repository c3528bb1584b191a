#include "binding/job/reduce.hpp"

#include <algorithm>
#include <array>

namespace rocshmem4py {
namespace {

enum Combiner { kSum, kProd, kMin, kMax, kAnd, kOr, kXor };
constexpr std::array<const char *, 7> kNames{"sum", "prod", "min", "max", "and", "or", "xor"};

template <Combiner operation, class T>
T apply(T left, T right) {
    // Integers wrap around, which C++ only promises of unsigned ones that are not promoted to int.
    using Wide = std::conditional_t<std::is_integral_v<T>, std::uint64_t, T>;
    if constexpr (operation == kSum) return static_cast<T>(Wide(left) + Wide(right));
    if constexpr (operation == kProd) return static_cast<T>(Wide(left) * Wide(right));
    // A NaN on either side wins, as in NumPy.
    if constexpr (operation == kMin) return right < left || right != right ? right : left;
    if constexpr (operation == kMax) return right > left || right != right ? right : left;
    if constexpr (operation == kAnd) return left & right;
    if constexpr (operation == kOr) return left | right;
    if constexpr (operation == kXor) return left ^ right;
}

template <Combiner operation, class T>
void combine(void *total, const void *part, std::size_t count) {
    T *__restrict totals = static_cast<T *>(total);
    const T *__restrict parts = static_cast<const T *>(part);
    for (std::size_t at = 0; at < count; ++at) totals[at] = apply<operation>(totals[at], parts[at]);
}

struct TypeRow {
    Element element;
    std::array<decltype(Reduction::combine), kNames.size()> operations;
};

template <class T>
constexpr TypeRow row() {
    TypeRow made{Element::of<T>(),
                 {combine<kSum, T>, combine<kProd, T>, combine<kMin, T>, combine<kMax, T>}};
    if constexpr (std::is_integral_v<T>) {
        made.operations[kAnd] = combine<kAnd, T>;
        made.operations[kOr] = combine<kOr, T>;
        made.operations[kXor] = combine<kXor, T>;
    }
    return made;
}

constexpr std::array kTypes{
    row<std::int8_t>(),  row<std::int16_t>(),  row<std::int32_t>(),  row<std::int64_t>(),
    row<std::uint8_t>(), row<std::uint16_t>(), row<std::uint32_t>(), row<std::uint64_t>(),
    row<float>(),        row<double>(),
};

}  // namespace

Reduction find_reduction(const std::string &operation, Element element) {
    const auto name = std::find(kNames.begin(), kNames.end(), operation);
    if (name == kNames.end()) {
        fail(Cause::value, "op must be sum, prod, min, max, and, or or xor, not '", operation, "'");
    }
    const auto type = std::find_if(kTypes.begin(), kTypes.end(), [&](const TypeRow &candidate) {
        return candidate.element.kind == element.kind && candidate.element.bytes == element.bytes;
    });
    if (type == kTypes.end()) {
        fail(Cause::type, "cannot reduce ", element.name(),
             " elements: use integers, float32 or float64");
    }
    const std::size_t index = name - kNames.begin();
    if (!type->operations[index]) {
        fail(Cause::type, "op '", operation, "' needs integers, not ", element.name());
    }
    return {(type - kTypes.begin()) * kNames.size() + index, type->operations[index]};
}

std::string describe_reduction(std::uint64_t code) {
    return text(kNames[code % kNames.size()], " of ", kTypes[code / kNames.size()].element.name());
}

}  // namespace rocshmem4py
