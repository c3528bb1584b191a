// The checks and shapes of operators that have neither a structured nor a composite kernel.
#include <ATen/EmptyTensor.h>
#include <ATen/ExpandUtils.h>
#include <ATen/WrapDimUtilsMulti.h>
#include <ATen/native/ConvUtils.h>
#include <ATen/native/GridSamplerUtils.h>
#include <ATen/ops/avg_pool3d.h>
#include <ATen/ops/replication_pad2d.h>
#include <ATen/ops/sum.h>

#include <map>

#include "shape_mode.h"

namespace aclsim {
namespace {
namespace shapes {

// Each takes the arguments of the operator's schema. No results mean that it must be computed.
using Results = torch::jit::Stack;

at::Tensor like(const c10::IValue &tensor, c10::IntArrayRef sizes) {
    return meta_tensor(sizes, tensor.toTensor().scalar_type());
}

at::Tensor like(const c10::IValue &tensor) { return like(tensor, tensor.toTensor().sizes()); }

bool is_meta(const c10::IValue &device) { return device.isDevice() && device.toDevice().is_meta(); }

c10::ScalarType type_or_float(const c10::IValue &type) {
    return type.toOptional<c10::ScalarType>().value_or(c10::kFloat);
}

template <size_t place>
Results as_argument(Arguments in) {
    return {like(in[place])};
}

Results empty(Arguments in) {
    if (!is_meta(in[3])) return {};
    return {meta_tensor(in[0].toDimVector(), type_or_float(in[1]))};
}

Results empty_strided(Arguments in) {
    if (!is_meta(in[4])) return {};
    return {at::Tensor(at::detail::empty_strided_meta(in[0].toDimVector(), in[1].toDimVector(),
                                                      type_or_float(in[2])))};
}

Results resize(Arguments in) {
    const at::Tensor &self = in[0].toTensor();
    if (!self.is_meta()) return {};
    self.unsafeGetTensorImpl()->shallow_copy_from(
        like(self, in[1].toDimVector()).getIntrusivePtr());
    return {self};
}

Results copy(Arguments in) {
    const at::Tensor &self = in[0].toTensor(), &source = in[1].toTensor();
    if (!self.is_meta()) return {};
    const auto both = at::infer_size(self.sizes(), source.sizes());
    TORCH_CHECK(self.numel() == 0 || c10::multiply_integers(both) == self.numel(), "the shape ",
                source.sizes(), " does not broadcast to ", self.sizes());
    return {self};
}

template <c10::ScalarType type>
Results random(Arguments in) {
    return {meta_tensor(in[0].toDimVector(), type)};
}

// For (start, end, ...), or (end, ...). Masks are made from these, and may be large.
template <bool has_start>
Results range(Arguments in) {
    if (!in[0].isInt() || !in[has_start].isInt() || !in[has_start + 1].isNone()) return {};
    return {meta_tensor({in[has_start].toInt() - (has_start ? in[0].toInt() : 0)}, c10::kLong)};
}

Results flip(Arguments in) {
    at::dim_list_to_bitset(in[1].toDimVector(), in[0].toTensor().dim());
    return {like(in[0])};
}

// For (self, dims, ..., keepdim).
template <size_t keepdim, size_t count>
Results reduction(Arguments in) {
    const auto dims = in[1].isNone() ? c10::DimVector() : in[1].toDimVector();
    const at::Tensor sum = at::sum(in[0].toTensor(), dims, in[keepdim].toBool());
    return Results(count, meta_tensor(sum.sizes(), c10::kBool));  // no type is claimed
}

Results whole_reduction(Arguments in) { return {like(in[0], {})}; }

// Its structured form leaves the sizing to its kernel.
Results scalar_is_in(Arguments) { return {meta_tensor({}, c10::kBool)}; }

Results index_select(Arguments in) {
    const at::Tensor &self = in[0].toTensor(), &index = in[2].toTensor();
    TORCH_CHECK(index.dim() <= 1, "index has the shape ", index.sizes(), ", but must be a vector");
    auto sizes = self.sizes().vec();
    const int64_t dim = c10::maybe_wrap_dim(in[1].toInt(), self.dim());
    if (self.dim() > 0) sizes[dim] = index.numel();
    return {like(self, sizes)};
}

Results repeat(Arguments in) {
    const auto own = in[0].toTensor().sizes();
    auto sizes = in[1].toDimVector();
    TORCH_CHECK(sizes.size() >= own.size(), "repeats is ", c10::IntArrayRef(sizes),
                ", but needs an entry for each axis of ", own);
    std::transform(own.rbegin(), own.rend(), sizes.rbegin(), sizes.rbegin(), std::multiplies());
    return {like(in[0], sizes)};
}

Results take(Arguments in) {
    const at::Tensor &index = in[1].toTensor();
    TORCH_CHECK(in[0].toTensor().numel() > 0 || index.numel() == 0, "self is empty");
    return {like(in[0], index.sizes())};
}

Results group_norm_backward(Arguments in) {
    const int64_t batch = in[5].toInt(), channels = in[6].toInt(), groups = in[8].toInt();
    TORCH_CHECK(groups > 0 && channels % groups == 0, "there are ", channels,
                " channels, which cannot make ", groups, " groups");
    for (const c10::IValue &each : in.slice(0, 2)) {
        TORCH_CHECK(each.toTensor().numel() == batch * channels * in[7].toInt(), "the shape ",
                    each.toTensor().sizes(), " does not hold N * C * HxW elements");
    }
    return {like(in[1]), like(in[1], {channels}), like(in[1], {channels})};
}

Results convolution(Arguments in) {
    const auto input = in[0].toTensor().sizes(), weight = in[1].toTensor().sizes();
    const auto stride = in[3].toDimVector(), padding = in[4].toDimVector(),
               dilation = in[5].toDimVector();
    if (!in[6].toBool()) {
        return {
            like(in[0], at::native::conv_output_size(input, weight, padding, stride, dilation))};
    }
    return {like(in[0], at::native::conv_input_size(input, weight, padding, in[7].toDimVector(),
                                                    stride, dilation, in[8].toInt()))};
}

Results convolution_backward(Arguments in) {
    return {like(in[1]), like(in[2]), like(in[2], {in[0].toTensor().size(1)})};
}

Results batch_norm(Arguments in) {
    const int64_t channels = in[0].toTensor().size(1);
    for (const c10::IValue &each : in.slice(1, 4)) {
        const bool is_given = each.isTensor() && each.toTensor().defined();
        TORCH_CHECK(!is_given || each.toTensor().numel() == channels, "input has ", channels,
                    " channels, but a weight or statistic has the shape ", each.toTensor().sizes());
    }
    return {like(in[0]), like(in[0], {channels}), like(in[0], {channels})};
}

template <int64_t axes>
Results adaptive_pool(Arguments in) {
    auto sizes = in[0].toTensor().sizes().vec();
    const auto wanted = in[1].toDimVector();
    const int64_t leading = std::ssize(sizes) - axes;
    TORCH_CHECK(std::ssize(wanted) == axes && (leading == 1 || leading == 2), "the shape ",
                c10::IntArrayRef(sizes), " cannot be pooled to ", c10::IntArrayRef(wanted));
    std::ranges::copy(wanted, sizes.begin() + leading);
    return {like(in[0], sizes)};
}

// Without dilation, its windows are those of the structured avg_pool3d.
Results max_pool3d(Arguments in) {
    const auto dilation = in[4].toDimVector();
    TORCH_CHECK(std::ranges::all_of(dilation, [](int64_t each) { return each > 0; }),
                "dilation is ", c10::IntArrayRef(dilation), ", but must be above 0");
    const auto kernel = in[1].toDimVector();
    const auto sizes = in[0].toTensor().sizes();
    const bool is_plain = std::ranges::count(dilation, 1) == std::ssize(dilation);
    if (!is_plain || sizes.size() < 3 || kernel.empty()) return {};
    if (std::ranges::min(sizes.slice(sizes.size() - 3)) < std::ranges::max(kernel)) return {};
    const at::Tensor pooled = at::avg_pool3d(in[0].toTensor(), kernel, in[2].toDimVector(),
                                             in[3].toDimVector(), in[5].toBool());
    return {pooled, meta_tensor(pooled.sizes(), c10::kLong)};
}

Results reflection_pad2d(Arguments in) {
    const at::Tensor &self = in[0].toTensor();
    const auto padding = in[1].toDimVector();
    const at::Tensor padded = at::replication_pad2d(self, padding);
    TORCH_CHECK(std::max(padding[0], padding[1]) < self.size(-1) &&
                    std::max(padding[2], padding[3]) < self.size(-2),
                "padding is ", c10::IntArrayRef(padding), ", but must be below the sizes in ",
                self.sizes());
    return {padded};
}

at::Tensor sampled(const at::Tensor &input, const at::Tensor &grid) {
    at::native::check_grid_sampler_common(input, grid);
    TORCH_CHECK(input.dim() == grid.dim(), "input and grid must have as many dimensions");
    std::vector<int64_t> sizes{input.size(0), input.size(1)};
    sizes.insert(sizes.end(), grid.sizes().begin() + 1, grid.sizes().end() - 1);
    return like(input, sizes);
}

Results grid_sampler(Arguments in) { return {sampled(in[0].toTensor(), in[1].toTensor())}; }

Results grid_sampler_backward(Arguments in) {
    const at::Tensor result = sampled(in[1].toTensor(), in[2].toTensor());
    TORCH_CHECK(in[0].toTensor().sizes() == result.sizes(), "gradOutput has the shape ",
                in[0].toTensor().sizes(), ", but the result had ", result.sizes());
    return {like(in[1]), like(in[2])};
}

// The composite form gives the statistics of an empty input another shape.
Results layer_norm(Arguments in) {
    const auto own = in[0].toTensor().sizes();
    const auto normalised = in[1].toDimVector();
    const int64_t leading = std::ssize(own) - std::ssize(normalised);
    TORCH_CHECK(leading >= 0 && own.slice(leading) == normalised, "input has the shape ", own,
                ", which does not end in normalizedShape, ", c10::IntArrayRef(normalised));
    for (const c10::IValue &each : in.slice(2, 2)) {
        TORCH_CHECK(
            each.isNone() || !each.toTensor().defined() || each.toTensor().sizes() == normalised,
            "a weight or bias has the shape ", each.toTensor().sizes(), ", but normalizedShape is ",
            c10::IntArrayRef(normalised));
    }
    auto statistics = own.vec();
    std::fill(statistics.begin() + leading, statistics.end(), 1);
    return {like(in[0]), like(in[0], statistics), like(in[0], statistics)};
}

Results eye(Arguments in) {
    return {meta_tensor({in[0].toInt(), in[1].toInt()}, c10::kBool)};  // any type holds it
}

const std::map<std::string, ShapeFunction> &functions = *new std::map<std::string, ShapeFunction>{
    {"aclsim::normal", random<c10::kFloat>},
    {"aclsim::uniform", random<c10::kDouble>},
    {"aten::_adaptive_avg_pool2d", adaptive_pool<2>},
    {"aten::_adaptive_avg_pool2d_backward", as_argument<1>},
    {"aten::_adaptive_avg_pool3d", adaptive_pool<3>},
    {"aten::_adaptive_avg_pool3d_backward", as_argument<1>},
    {"aten::adaptive_avg_pool3d", adaptive_pool<3>},
    {"aten::arange", range<false>},
    {"aten::arange.start", range<true>},
    {"aten::convolution_backward_overrideable", convolution_backward},
    {"aten::convolution_overrideable", convolution},
    {"aten::copy_", copy},
    {"aten::empty.memory_format", empty},
    {"aten::empty_strided", empty_strided},
    {"aten::eye.m", eye},
    {"aten::flip", flip},
    {"aten::grid_sampler_2d", grid_sampler},
    {"aten::grid_sampler_2d_backward", grid_sampler_backward},
    {"aten::grid_sampler_3d", grid_sampler},
    {"aten::grid_sampler_3d_backward", grid_sampler_backward},
    {"aten::index_select", index_select},
    {"aten::isin.Scalar_Tensor", scalar_is_in},
    {"aten::max", whole_reduction},
    {"aten::max_pool3d_with_indices", max_pool3d},
    {"aten::min", whole_reduction},
    {"aten::nansum", reduction<2, 1>},
    {"aten::native_batch_norm", batch_norm},
    {"aten::native_group_norm_backward", group_norm_backward},
    {"aten::native_layer_norm", layer_norm},
    {"aten::reflection_pad2d", reflection_pad2d},
    {"aten::repeat", repeat},
    {"aten::resize_", resize},
    {"aten::roll", as_argument<0>},
    {"aten::std.correction", reduction<3, 1>},
    {"aten::std_mean.correction", reduction<3, 2>},
    {"aten::take", take},
    {"aten::var.correction", reduction<3, 1>},
    {"aten::var_mean.correction", reduction<3, 2>},
};

}  // namespace shapes
}  // namespace

ShapeFunction find_shape_function(const c10::OperatorName &name) {
    const auto found = shapes::functions.find(
        name.overload_name.empty() ? name.name : name.name + "." + name.overload_name);
    return found == shapes::functions.end() ? nullptr : found->second;
}

}  // namespace aclsim
