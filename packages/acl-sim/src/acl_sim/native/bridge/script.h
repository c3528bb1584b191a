// Running a row's TorchScript. Its interpreter is C++, so kernels never need the GIL.
#pragma once

#include <torch/csrc/jit/ir/ir.h>
#include <torch/csrc/jit/runtime/interpreter.h>

#include "row.h"

namespace aclsim {

class Script {
public:
    // Compiled on first use.
    static const Script &of(aclsimRow &row);

    // Takes the row's parameters, and leaves its result on top.
    void run(torch::jit::Stack &stack) const;

private:
    // A parameter's place, or else a constant.
    struct Operand {
        std::optional<size_t> parameter;
        c10::IValue constant;
    };

    Script(const std::shared_ptr<torch::jit::Graph> &graph, const char *name);

    torch::jit::Code code_;
    // Most scripts are one call, and starting the interpreter would cost more than a small one.
    mutable std::optional<torch::jit::Operation> only_call_;
    std::vector<Operand> operands_;
};

}  // namespace aclsim
