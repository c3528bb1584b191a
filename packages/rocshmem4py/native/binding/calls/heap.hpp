// Collective allocation, and the Python type that exports symmetric memory.
#pragma once

#include <optional>

#include "binding/job/job.hpp"

namespace rocshmem4py {

void *allocate(std::size_t bytes, std::optional<std::size_t> alignment, bool zeroed);
void release(const Region &region);

// Adds _Memory, the base of SymmetricBuffer.
void add_memory_type(PyObject *module);

}  // namespace rocshmem4py
