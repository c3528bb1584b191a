// The arguments of one call of an operator, and what a card makes of them.
#pragma once

#include <ATen/core/stack.h>
#include <c10/util/FunctionRef.h>

#include "descriptors.h"
#include "row.h"

namespace aclsim {

aclsimFamily family();
const char *family_name();

struct View {
    View(const TensorDescriptor &descriptor, const aclsimParameter &parameter)
        : descriptor(descriptor), type(scalar_type(descriptor.acl_type)), parameter(&parameter) {}

    aclsimAccessMode mode() const { return parameter->is_written ? ACLSIM_WRITE : ACLSIM_READ; }
    aclsimAccess as_access(aclsimAccessMode how) const {
        return descriptor.as_access(c10::elementSize(type), how);
    }

    TensorDescriptor descriptor;
    c10::ScalarType type;
    const aclsimParameter *parameter;
};

struct Argument {
    static constexpr int absent = -1;

    c10::IValue value;               // unless it is made of tensors on the card
    c10::SmallVector<int, 2> views;  // each a place in Call::views, or absent
};

// One for each of a call's views.
using Tensors = c10::SmallVector<at::Tensor, 8>;

// Owns copies of the descriptors, which the caller destroys as soon as the kernel is queued.
struct Call {
    Call(aclsimRow &row, const aclsimValue *values);

    // The arguments as a row's code takes them.
    torch::jit::Stack stack(const Tensors &tensors) const;

    // Null if the row has no such parameter.
    const c10::IValue *constant_named(std::string_view name) const;

    // Pairs what the body returned with the views that it is for.
    void for_each_result(const c10::IValue &returned,
                         c10::function_ref<void(int view, const at::Tensor &)> use) const;

    aclsimRow &row;
    c10::SmallVector<Argument, 4> arguments;
    c10::SmallVector<View, 3> views;
    std::vector<TensorDescriptor *> callers_descriptors;  // only if the row sets shapes

private:
    int add_view(const aclsimParameter &parameter, TensorDescriptor *tensor);
};

// Throws Refusal or NotModelled. Under --lenient, a refusal is only a warning.
void check_rules(const Call &call);
void check_by_inference(const Call &call);

// Equal for two calls of which the rules see the same.
uint64_t fingerprint_of(const Call &call);
bool was_accepted(uint64_t fingerprint);
void remember_accepted(uint64_t fingerprint);

// Under --check: the view is mapped at the launch, and `declare_places` names its parts later.
bool is_indexed(const Call &call, const View &view);
void declare_places(const Call &call, const Tensors &tensors);
// With more than `most_runs` separate runs, the whole view counts as one place.
void for_each_place(const Call &call, const View &view, const Tensors &tensors, size_t most_runs,
                    c10::function_ref<void(const aclsimAccess &)> use);

struct Launches {
    size_t kernel_count = 1;
    uint64_t workspace_size = 0;
};

Launches launches_of(const Call &call);
uint64_t tiling_workspace(const Call &call);

}  // namespace aclsim
