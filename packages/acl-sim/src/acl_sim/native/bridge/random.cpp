// Counter-based random numbers for scripts: a value depends on the seed, the offset and its index.
#include <ATen/ops/empty.h>
#include <torch/library.h>

#include <cmath>
#include <numbers>

namespace aclsim {
namespace {

// SplitMix64. torch_npu advances the offset by a few for each call, whatever the call's size, so
// each offset selects a sequence of its own.
class Sequence {
public:
    Sequence(uint64_t seed, uint64_t offset) : start_(mix(mix(seed + step) + offset * step)) {}
    uint64_t operator[](uint64_t index) const { return mix(start_ + index * step); }

private:
    static constexpr uint64_t step = 0x9e3779b97f4a7c15;

    static uint64_t mix(uint64_t bits) {
        bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
        bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
        return bits ^ bits >> 31;
    }

    uint64_t start_;
};

// Float64, strictly between 0 and 1.
at::Tensor uniform(c10::IntArrayRef sizes, int64_t seed, int64_t offset) {
    const at::Tensor result = at::empty(sizes, at::kDouble);
    const Sequence sequence(seed, offset);
    double *values = result.mutable_data_ptr<double>();
    for (int64_t index = 0, count = result.numel(); index < count; ++index) {
        values[index] = ((sequence[index] >> 12) + 0.5) * 0x1p-52;
    }
    return result;
}

// Float32, by the Box-Muller transform. It fills a model's weights, so it makes no temporaries.
at::Tensor normal(c10::IntArrayRef sizes, int64_t seed, int64_t offset) {
    const at::Tensor result = at::empty(sizes, at::kFloat);
    const Sequence sequence(seed, offset);
    float *values = result.mutable_data_ptr<float>();
    for (int64_t index = 0, count = result.numel(); index < count; index += 2) {
        const uint64_t bits = sequence[index];
        const float radius = std::sqrt(-2 * std::log(((bits >> 32) + 0.5f) * 0x1p-32f));
        const float angle = (bits & 0xffffff) * 0x1p-23f * std::numbers::pi_v<float>;
        values[index] = radius * std::cos(angle);
        if (index + 1 < count) values[index + 1] = radius * std::sin(angle);
    }
    return result;
}

TORCH_LIBRARY(aclsim, library) {
    library.def("uniform(int[] sizes, int seed, int offset) -> Tensor", uniform);
    library.def("normal(int[] sizes, int seed, int offset) -> Tensor", normal);
}

}  // namespace
}  // namespace aclsim
