// Half-precision products in float32. Without instructions for them, ATen's own are 30 times
// slower.
#include <ATen/ops/addmm.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/matmul.h>
#include <ATen/ops/mm.h>
#include <torch/library.h>

namespace aclsim {
namespace {

bool has_half_factor(const at::Tensor &left, const at::Tensor &right) {
    return c10::isReducedFloatingType(left.scalar_type()) ||
           c10::isReducedFloatingType(right.scalar_type());
}

// A strip of the right factor is widened at a time, so that it is still in the cache when it is
// used. More rows need a wider strip, since each strip reads all of the left factor.
template <typename Multiply>
at::Tensor by_strips(const at::Tensor &left, const at::Tensor &right, const at::Tensor &out,
                     Multiply multiply) {
    constexpr int64_t cached_elements = 1 << 16;
    const int64_t rows = left.size(0), columns = right.size(1);
    const int64_t width = std::max(std::clamp<int64_t>(4 * rows, 16, 512),
                                   cached_elements / std::max({rows, left.size(1), int64_t(1)}));
    const at::Tensor wide_left = left.to(c10::kFloat);
    const at::Tensor result =
        out.is_contiguous() ? out.view({rows, columns}) : at::empty({rows, columns}, out.options());
    for (int64_t first = 0; first < columns; first += width) {
        const int64_t count = std::min(width, columns - first);
        const at::Tensor strip = right.narrow(1, first, count).to(c10::kFloat);
        result.narrow(1, first, count).copy_(multiply(wide_left, strip, first));
    }
    return out.is_contiguous() ? out : result;
}

at::Tensor widening_matmul(const at::Tensor &left, const at::Tensor &right, const at::Tensor &out) {
    if (!has_half_factor(left, right)) return at::matmul(left, right);
    if (left.dim() < 2 || right.dim() != 2 || left.is_meta()) {
        return at::matmul(left.to(c10::kFloat), right.to(c10::kFloat));
    }
    const auto multiply = [](const at::Tensor &rows, const at::Tensor &strip, int64_t) {
        return at::mm(rows, strip);
    };
    return by_strips(left.flatten(0, -2), right, out, multiply);
}

at::Tensor widening_addmm(const at::Tensor &bias, const at::Tensor &left, const at::Tensor &right,
                          const at::Scalar &beta, const at::Scalar &alpha, const at::Tensor &out) {
    if (!has_half_factor(left, right))
        return at::addmm(bias.to(left.dtype()), left, right, beta, alpha);
    const at::Tensor wide_bias = bias.to(c10::kFloat);
    if (left.is_meta()) {
        return at::addmm(wide_bias, left.to(c10::kFloat), right.to(c10::kFloat), beta, alpha);
    }
    const at::Tensor whole_bias = wide_bias.expand({left.size(0), right.size(1)});
    const auto multiply = [&](const at::Tensor &rows, const at::Tensor &strip, int64_t first) {
        return at::addmm(whole_bias.narrow(1, first, strip.size(1)), rows, strip, beta, alpha);
    };
    return by_strips(left, right, out, multiply);
}

// operators/row/sim.py documents these.
TORCH_LIBRARY_FRAGMENT(aclsim, library) {
    library.def("matmul(Tensor left, Tensor right, Tensor out) -> Tensor", widening_matmul);
    library.def(
        "addmm(Tensor bias, Tensor left, Tensor right, Scalar beta, Scalar alpha, Tensor out) -> "
        "Tensor",
        widening_addmm);
}

}  // namespace
}  // namespace aclsim
