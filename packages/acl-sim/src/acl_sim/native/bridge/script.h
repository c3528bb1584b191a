// Running a row's TorchScript. Its interpreter is C++, so kernels never need the GIL.
#pragma once

#include <torch/csrc/jit/runtime/interpreter.h>

#include "row.h"

namespace aclsim {

// Compiled on first use.
const torch::jit::Code &code_of(aclsimRow &row);

}  // namespace aclsim
