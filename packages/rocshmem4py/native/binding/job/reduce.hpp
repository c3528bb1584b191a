// The arithmetic of reductions.
#pragma once

#include <string>

#include "binding/python/arguments.hpp"

namespace rocshmem4py {

struct Reduction {
    std::uint64_t code;  // the same on every PE for one operation and type
    void (*combine)(void *total, const void *part, std::size_t count);
};

Reduction find_reduction(const std::string &operation, Element element);
std::string describe_reduction(std::uint64_t code);

}  // namespace rocshmem4py
