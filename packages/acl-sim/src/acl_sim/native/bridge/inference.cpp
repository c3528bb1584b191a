// Judging a call by running its body on meta tensors.
#include <ATen/EmptyTensor.h>

#include "call.h"
#include "code.h"
#include "errors.h"
#include "shape_mode.h"

namespace aclsim {
namespace {

// Contiguous, since a card takes any strides. A type that ATen lacks arrives as bytes.
at::Tensor stand_in(const View &view, bool is_widened) {
    const bool is_packed = data_type(view.descriptor.acl_type).per_byte > 1;
    const TensorDescriptor tensor = is_packed ? packed(view.descriptor) : view.descriptor;
    const bool is_half = view.type == c10::kHalf || view.type == c10::kBFloat16;
    const at::Tensor plain =
        meta_tensor(tensor.sizes, is_widened && is_half ? c10::kFloat : view.type);
    auto described = c10::make_intrusive<DescribedTensor>(c10::Storage(plain.storage()),
                                                          plain.key_set(), plain.dtype());
    described->set_sizes_contiguous(tensor.sizes);
    described->acl_type = is_widened && is_half ? acl_type_of(c10::kFloat) : tensor.acl_type;
    described->format = tensor.format;
    return at::Tensor(std::move(described));
}

// ATen has its own ideas of which types go together, and a card's are in the row's relations.
// Nor does it count that a composite operator wants a meta tensor's data.
bool says_nothing_of_shapes(std::string cause) {
    std::ranges::transform(cause, cause.begin(), [](unsigned char c) { return std::tolower(c); });
    for (const char *word :
         {"type", "bool", "complex", "float", "integ", "half", "long", "meta", "not allocated"}) {
        if (cause.find(word) != cause.npos) return true;
    }
    return false;
}

void check_result(const View &view, const at::Tensor &out, const at::Tensor &result,
                  bool knows_type) {
    const aclsimParameter &parameter = *view.parameter;
    const aclsimLimits &limits = parameter.limits[family()];
    // An output that the caller does not want may be a placeholder.
    if (parameter.is_optional && out.numel() <= 1) return;
    if (limits.takes_only_casts && knows_type && !c10::canCast(result.scalar_type(), view.type)) {
        throw Refusal(ACLNN_ERR_PARAM_INVALID,
                      c10::str("the result is ", data_type(acl_type_of(result.scalar_type())).name,
                               ", which cannot be cast to ", parameter.name, "'s ",
                               data_type(view.descriptor.acl_type).name));
    }
    const bool is_exact = limits.takes_only_its_shape && out.numel() > 1;
    if (is_exact ? result.sizes() != out.sizes() : result.numel() != out.numel()) {
        throw Refusal(ACLNN_ERR_PARAM_INVALID,
                      c10::str(parameter.name, " has the shape ", out.sizes(),
                               ", but its result has ", result.sizes()));
    }
}

void infer_and_check(const Call &call) {
    Tensors tensors;
    for (const View &view : call.views) tensors.push_back(stand_in(view, call.row.in_float32));
    torch::jit::Stack stack = call.stack(tensors);
    const Code &body = Code::of(call.row.body, call.row.name);
    ShapeMode mode;
    try {
        body.run(stack);
    } catch (const Refusal &) {
        throw;
    } catch (const NotModelled &) {
        throw;
    } catch (const std::exception &error) {
        if (mode.gave_up || says_nothing_of_shapes(cause_of(error))) return;
        throw Refusal(call.row.shape_error, cause_of(error));
    }
    if (call.row.sets_shapes) return;
    call.for_each_result(stack.back(), [&](int view, const at::Tensor &result) {
        check_result(call.views[view], tensors[view], result, !mode.guessed_a_type);
    });
}

}  // namespace

void check_by_inference(const Call &call) {
    try {
        infer_and_check(call);
    } catch (const Refusal &refusal) {
        const auto is_empty = [](const View &view) {
            return view.descriptor.numel() == 0 && !view.parameter->is_optional;
        };
        if (call.row.refuses_empty_axes || std::ranges::none_of(call.views, is_empty)) throw;
        throw NotModelled(c10::str("an empty tensor that PyTorch rejects (", refusal.what(), ")"));
    }
}

}  // namespace aclsim
