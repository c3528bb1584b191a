// The workspaces that the large operators' tiling asks for on a 910B. Where the tiling chooses
// among templates, this follows the one for long sequences and large matrices. Other chips borrow
// these.
#include <atomic>

#include "call.h"

namespace aclsim {
namespace {

constexpr uint64_t mebibyte = 1 << 20, float_bytes = 4;
// What a kernel in Ascend C keeps for its library.
constexpr uint64_t system_bytes = 16 * mebibyte;

uint64_t aligned(uint64_t size, uint64_t step) { return (size + step - 1) / step * step; }

uint64_t count_from(const char *variable, uint64_t otherwise) {
    const char *count = std::getenv(variable);
    return count ? std::atoi(count) : otherwise;
}

uint64_t cube_cores() {
    static const uint64_t count = count_from("ACL_SIM_CUBE_CORES", 20);
    return count;
}

uint64_t vector_cores() {
    static const uint64_t count = count_from("ACL_SIM_VECTOR_CORES", 40);
    return count;
}

struct Matrix {
    explicit Matrix(const View &view)
        : tensor(view.descriptor),
          element(c10::elementSize(view.type)),
          is_transposed(tensor.strides.back() != 1 && tensor.strides.rbegin()[1] == 1),
          inner(tensor.sizes.rbegin()[is_transposed]) {}

    // The cube unit converts an aligned matrix as it reads it. Others are converted beforehand.
    uint64_t converted_bytes() const {
        const uint64_t row = inner * element;
        const bool is_read_as_it_is =
            row % 256 == 0 || row == 384 || (row < 256 && row % 32 == 0) || element == float_bytes;
        if (is_private_format(tensor.format) || (is_read_as_it_is && inner <= 65535)) return 0;
        return aligned(tensor.numel() / inner, 16) * aligned(row, 32);
    }

    const TensorDescriptor &tensor;
    const uint64_t element;
    const bool is_transposed;
    const uint64_t inner;
};

// matmul_v3_base_tiling.cpp of ops-nn. Closed code sends some products to an older kernel, for
// which we take the small ones.
template <size_t first_factor>
uint64_t product(const Call &call) {
    const auto is_large = [](const View &view) {
        return view.descriptor.numel() * c10::elementSize(view.type) > mebibyte;
    };
    if (std::ranges::none_of(call.views, is_large)) return 0;
    const View &a = call.views[first_factor], &b = call.views[first_factor + 1];
    const auto is_matrix = [](const View &view) {
        return view.descriptor.sizes.size() >= 2 && view.descriptor.numel() > 0;
    };
    uint64_t bytes = 20 * mebibyte;
    if (!is_matrix(a) || !is_matrix(b) || family() > ACLSIM_910_93) return bytes;
    const Matrix left(a), right(b);
    const uint64_t k = left.tensor.sizes.back(), m = left.tensor.numel() / k;
    const uint64_t n = right.tensor.sizes.back();
    const bool has_bank_conflicts = left.is_transposed && !right.is_transposed &&
                                    n * right.element % 256 == 0 && k >= 11000 &&
                                    ((m % 8192 == 0 && n >= 6144) || (n % 8192 == 0 && m >= 6144));
    const bool splits_k = right.tensor.sizes.size() == 2 && (k >= 27392 || has_bank_conflicts);
    if (splits_k) bytes += m * aligned(n, 256 / left.element) * float_bytes;
    return bytes + left.converted_bytes() + right.converted_bytes();
}

// grouped_matmul_tiling.cpp of ops-transformer. Each core keeps four blocks of int32 sums.
uint64_t grouped_or_quantised_product(const Call &call) {
    const bool is_quantised = !c10::isFloatingType(call.views[0].type);
    return system_bytes + (is_quantised ? 4 * 128 * 256 * cube_cores() * sizeof(int32_t) : 0);
}

uint64_t head_size(const Call &call) {
    const auto &sizes = call.views[0].descriptor.sizes;
    const c10::IValue *layout = call.constant_named("inputLayout");
    const c10::IValue *heads = call.constant_named("headNum");
    if (!heads) heads = call.constant_named("numHeads");
    const bool joins_heads = layout && layout->isString() &&
                             layout->toStringRef().find_first_of("Hh") != std::string::npos;
    if (sizes.empty()) return 1;
    return std::max<int64_t>(
        sizes.back() / (joins_heads && heads ? std::max<int64_t>(heads->toInt(), 1) : 1), 1);
}

// FlashAttentionScoreTilingS1s2Bn2gs1: each core works on 128 queries and 1024 keys at a time.
uint64_t attention(const Call &call) {
    const uint64_t score_blocks = call.views[0].type == c10::kFloat ? 4 : 2;
    const uint64_t floats = score_blocks * 128 * 1024 + 4 * 128 * aligned(head_size(call), 16);
    return system_bytes + floats * float_bytes * vector_cores();
}

// FlashAttentionScoreGradTilingS1s2Bn2gs1s2SameAb: the three gradients are summed in float32.
uint64_t attention_gradient(const Call &call) {
    uint64_t floats = vector_cores() * 512 * 512 * 2;
    for (size_t index = 0; index < 3; ++index) floats += call.views[index].descriptor.numel();
    floats += call.views[0].descriptor.numel() / head_size(call) * 8;
    return 20 * mebibyte + (64 << 10) + aligned(floats * float_bytes, 512);
}

// CalcMaxWorkspaceSize of fia_tiling_nonquant.cpp. A graph's updates rely on its being the most.
uint64_t inference_attention(const Call &call) {
    const uint64_t of_core = 512 * 512 * 6 + 512 * aligned(head_size(call), 16) * 8;
    return system_bytes + 2 * cube_cores() * of_core;
}

// aclnn_embedding_dense_backward.cpp of ops-nn: half precision is summed in float32.
uint64_t embedding_gradient(const Call &call) {
    const View &gradient = call.views.front(), &out = call.views.back();
    if (!c10::isReducedFloatingType(gradient.type) || family() == ACLSIM_950) return system_bytes;
    return system_bytes +
           aligned((gradient.descriptor.numel() + out.descriptor.numel()) * float_bytes, 512);
}

// moe_init_routing_v3_tiling.cpp: seven words for each choice of an expert.
uint64_t routing(const Call &call) {
    return system_bytes + aligned(7 * float_bytes * call.views[1].descriptor.numel(), 512);
}

uint64_t system_only(const Call &) { return system_bytes; }

struct Tiling {
    std::string_view start_of_name;
    uint64_t (*workspace)(const Call &);
};

// The first that fits a name holds.
constexpr Tiling tilings[] = {
    {"aclnnMm", product<0>},
    {"aclnnMatmul", product<0>},
    {"aclnnBatchMatMul", product<0>},
    {"aclnnAddmm", product<1>},
    {"aclnnInplaceAddmm", product<1>},
    {"aclnnBaddbmm", product<1>},
    {"aclnnGroupedMatmul", grouped_or_quantised_product},
    {"aclnnQuantMatmul", grouped_or_quantised_product},
    {"aclnnWeightQuantBatchMatmul", grouped_or_quantised_product},
    {"aclnnFlashAttentionScoreGrad", attention_gradient},
    {"aclnnFlashAttentionUnpaddingScoreGrad", attention_gradient},
    {"aclnnFlashAttention", attention},
    {"aclnnFusedInferAttentionScore", inference_attention},
    {"aclnnIncreFlashAttention", inference_attention},
    {"aclnnPromptFlashAttention", inference_attention},
    {"aclnnEmbeddingDenseBackward", embedding_gradient},
    {"aclnnMoeInitRouting", routing},
    {"aclnnRmsNorm", system_only},
    {"aclnnAddRmsNorm", system_only},
};

}  // namespace

uint64_t tiling_workspace(const Call &call) {
    const std::atomic_ref known(call.row.tiling);
    size_t place = known.load(std::memory_order_relaxed);  // from 1
    if (place == 0) {
        // A user's row, which has no shape error, says for itself what it needs.
        const auto fits = [&](const Tiling &each) {
            return call.row.shape_error &&
                   std::string_view(call.row.name).starts_with(each.start_of_name);
        };
        place = std::ranges::find_if(tilings, fits) - tilings + 1;
        known.store(place, std::memory_order_relaxed);
    }
    return place > std::size(tilings) ? 0 : tilings[place - 1].workspace(call);
}

}  // namespace aclsim
