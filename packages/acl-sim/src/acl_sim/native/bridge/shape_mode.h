// Running ATen's operators for their checks and their results' shapes, on tensors with no data.
#pragma once

#include <ATen/core/stack.h>
#include <c10/core/impl/LocalDispatchKeySet.h>

namespace aclsim {

// While it lives, this thread's operators take and give meta tensors. ATen's own Meta kernels
// cannot serve: Python replaces most of them with its own, which need the GIL.
class ShapeMode {
public:
    ShapeMode();
    ShapeMode(const ShapeMode &) = delete;
    ~ShapeMode();

    // An operator needed values, or has no shape function. The error that followed means nothing.
    bool gave_up = false;
    // A result's type is only a guess.
    bool guessed_a_type = false;
    // The operator whose checks have passed, and whose out= form is about to compute.
    std::string_view checked_operator;

private:
    struct Silence : c10::WarningHandler {
        void process(const c10::Warning &) override {}
    } silence_;
    c10::WarningUtils::WarningHandlerGuard warnings_{&silence_};
    c10::impl::IncludeDispatchKeyGuard key_;
};

using Arguments = c10::ArrayRef<c10::IValue>;
using ShapeFunction = torch::jit::Stack (*)(Arguments);

// For an operator whose checks ATen makes only inside its CPU kernel. Null if we have none.
ShapeFunction find_shape_function(const c10::OperatorName &name);

at::Tensor meta_tensor(c10::IntArrayRef sizes, c10::ScalarType type);

}  // namespace aclsim
