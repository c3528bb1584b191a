#include "shape_mode.h"

#include <ATen/EmptyTensor.h>
#include <ATen/ExpandUtils.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

#include <span>

#include "descriptors.h"

namespace aclsim {
namespace {

using c10::DispatchKey;
using torch::jit::Stack;

// No part of PyTorch claims this key.
constexpr DispatchKey shape_mode_key = DispatchKey::TESTING_ONLY_GenericMode;
// A backend with no kernels, so that an operator has only its composite one there.
constexpr DispatchKey bare_backend = DispatchKey::PrivateUse3;

thread_local ShapeMode *shape_mode = nullptr;

[[noreturn]] void give_up() {
    shape_mode->gave_up = true;
    throw std::runtime_error("the shapes cannot be inferred");
}

bool is_written(const c10::Argument &argument) {
    return argument.alias_info() && argument.alias_info()->isWrite();
}

// Such an operator checks its arguments, sizes its results, and then calls its out= form.
bool is_structured(const c10::OperatorHandle &op) {
    return op.hasKernelForDispatchKey(DispatchKey::CompositeExplicitAutogradNonFunctional);
}

bool has_meta_tensor(const c10::IValue &value) {
    if (value.isList()) return std::ranges::any_of(value.toListRef(), has_meta_tensor);
    return value.isTensor() && value.toTensor().is_meta();
}

// A body may make small tensors of its own on the CPU.
c10::IValue on_meta(const c10::IValue &value) {
    if (value.isList()) {
        c10::impl::GenericList list(value.toList().elementType());
        for (const c10::IValue &each : value.toListRef()) list.push_back(on_meta(each));
        return list;
    }
    if (!value.isTensor()) return value;
    const at::Tensor &tensor = value.toTensor();
    if (!tensor.defined() || tensor.is_meta()) return value;
    if (tensor.unsafeGetTensorImpl()->is_wrapped_number()) return value;
    return meta_tensor(tensor.sizes(), tensor.scalar_type());
}

void leave_results(const c10::OperatorHandle &op, Stack *stack, const Stack &results) {
    torch::jit::drop(*stack, op.schema().arguments().size());
    stack->insert(stack->end(), results.begin(), results.end());
}

std::optional<c10::OperatorHandle> structured_form_without_out(const c10::FunctionSchema &schema) {
    auto inputs = schema.arguments();
    std::erase_if(inputs, [](const c10::Argument &each) { return each.is_out(); });
    const auto is_alike = [](const c10::Argument &one, const c10::Argument &other) {
        return one.name() == other.name() && *one.type() == *other.type();
    };
    const std::string &overload = schema.overload_name();
    for (const std::string &name : {overload.substr(0, overload.rfind('_')),
                                    std::string("Tensor"),
                                    std::string("dim_IntList"),
                                    std::string("dim"),
                                    {}}) {
        const auto found = c10::Dispatcher::singleton().findSchema({schema.name(), name});
        if (found && is_structured(*found) &&
            std::ranges::equal(found->schema().arguments(), inputs, is_alike)) {
            return found;
        }
    }
    return std::nullopt;
}

at::Tensor pointwise_result(Arguments inputs) {
    shape_mode->guessed_a_type = true;
    at::Tensor result;
    for (const c10::IValue &input : inputs) {
        if (!input.isTensor() || !input.toTensor().defined()) continue;
        const at::Tensor &next = input.toTensor();
        const at::Tensor &so_far = result.defined() ? result : next;
        result = meta_tensor(at::infer_size(so_far.sizes(), next.sizes()),
                             c10::promoteTypes(so_far.scalar_type(), next.scalar_type()));
    }
    return result;
}

Stack results_of_out_form(const c10::OperatorHandle &op, Arguments arguments) {
    const size_t count = op.schema().returns().size();
    const Arguments inputs = arguments.slice(0, arguments.size() - count);
    const Arguments outs = arguments.slice(inputs.size());
    std::string_view checked = shape_mode->checked_operator;
    if (checked.ends_with('_')) checked.remove_suffix(1);
    if (checked == op.schema().name()) return outs.vec();

    Stack results = inputs.vec();
    if (const auto functional = structured_form_without_out(op.schema())) {
        functional->callBoxed(results);
    } else if (op.hasTag(at::Tag::pointwise) && count == 1) {
        results = {pointwise_result(inputs)};
    } else {
        give_up();
    }
    for (size_t index = 0; index < count; ++index) {
        c10::TensorImpl *out = outs[index].toTensor().unsafeGetTensorImpl();
        // The call's own output is left as it is, to be held against the result.
        if (dynamic_cast<DescribedTensor *>(out)) continue;
        const at::Tensor sized =
            meta_tensor(results[index].toTensor().sizes(), outs[index].toTensor().scalar_type());
        if (out->sizes() != sized.sizes()) out->shallow_copy_from(sized.getIntrusivePtr());
        results[index] = outs[index];
    }
    return results;
}

Stack results_in_place(const c10::FunctionSchema &schema, Arguments arguments) {
    if (schema.returns().empty()) return {};
    if (schema.returns().size() > 1 || !is_written(schema.arguments()[0])) give_up();
    return {arguments[0]};
}

// Returns false if the operator has no meta tensor, and need make none.
bool move_to_meta(const c10::FunctionSchema &schema, Stack *stack) {
    const auto arguments = std::span(*stack).last(schema.arguments().size());
    if (std::ranges::any_of(arguments, has_meta_tensor)) {
        if (is_written(schema.arguments()[0]) && !has_meta_tensor(arguments[0])) give_up();
        std::ranges::transform(arguments, arguments.begin(), on_meta);
        return true;
    }
    const auto device = schema.argumentIndexWithName("device");
    const bool is_factory = device && std::ranges::none_of(arguments, &c10::IValue::isTensor);
    // Not `empty`, since the interpreter fills what that gives it.
    const bool may_be_large = schema.name() == "aten::zeros" || schema.name() == "aten::ones" ||
                              schema.name() == "aten::full";
    if (is_factory && may_be_large) arguments[*device] = c10::Device(c10::kMeta);
    const bool makes_meta =
        is_factory && arguments[*device].isDevice() && arguments[*device].toDevice().is_meta();
    return makes_meta || find_shape_function(schema.operator_name()) != nullptr;
}

void infer(const c10::OperatorHandle &op, Stack *stack) {
    const c10::FunctionSchema &schema = op.schema();
    const bool is_on_meta = move_to_meta(schema, stack);
    const Arguments arguments = torch::jit::last(*stack, schema.arguments().size());
    const ShapeFunction own = is_on_meta ? find_shape_function(op.operator_name()) : nullptr;
    if (own) {
        if (const Stack results = own(arguments); !results.empty()) {
            return leave_results(op, stack, results);
        }
    }
    if (!is_on_meta || own) {
        if (std::ranges::any_of(arguments, has_meta_tensor)) give_up();
        const c10::impl::ExcludeDispatchKeyGuard computed(shape_mode_key);
        return op.callBoxed(stack);
    }
    const bool has_out = schema.arguments().back().is_out();
    if (!has_out && op.hasComputedKernelForDispatchKey(bare_backend)) {
        const std::string_view own_name = is_structured(op) ? schema.name().c_str() : "";
        const std::string_view outer = std::exchange(shape_mode->checked_operator, own_name);
        op.redispatchBoxed(c10::DispatchKeySet(bare_backend), stack);
        shape_mode->checked_operator = outer;
    } else if (has_out) {
        leave_results(op, stack, results_of_out_form(op, arguments));
    } else if (schema.is_mutable()) {
        leave_results(op, stack, results_in_place(schema, arguments));
    } else if (schema.returns().size() == 1 && schema.returns()[0].alias_info()) {
        op.redispatchBoxed(c10::DispatchKeySet(DispatchKey::Meta), stack);  // views stay in C++
    } else if (op.hasTag(at::Tag::pointwise) && schema.returns().size() == 1) {
        leave_results(op, stack, {pointwise_result(arguments)});
    } else {
        give_up();
    }
}

TORCH_LIBRARY_IMPL(_, TESTING_ONLY_GenericMode, library) {
    library.fallback(torch::CppFunction::makeFromBoxedFunction<infer>());
}

}  // namespace

ShapeMode::ShapeMode() : key_(shape_mode_key) { shape_mode = this; }

ShapeMode::~ShapeMode() { shape_mode = nullptr; }

at::Tensor meta_tensor(c10::IntArrayRef sizes, c10::ScalarType type) {
    return at::detail::empty_meta(sizes, type);
}

}  // namespace aclsim
