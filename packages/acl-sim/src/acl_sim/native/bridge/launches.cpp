// How many kernels a card makes of a call. The vendor's op_api functions share one outline: make
// each input contiguous, cast it, compute, cast the result, and copy that into a strided output.
// What passes from one kernel to the next lies in the workspace.
#include "call.h"

namespace aclsim {
namespace {

constexpr uint64_t workspace_alignment = 512;

// An in-place operator has no `out`: it reads the tensor that it writes.
bool is_read(const View &view, const Call &call) {
    return !view.parameter->is_written ||
           (&view == call.views.begin() && call.row.kernels->promotes);
}

c10::ScalarType promoted_type(const Call &call) {
    c10::ScalarType promoted = call.views[0].type;
    for (const View &view : call.views) {
        if (view.type == promoted || !is_read(view, call)) continue;
        const auto is_exotic = [](c10::ScalarType type) {
            return c10::isFloat8Type(type) || c10::isBarebonesUnsignedType(type);
        };
        if (is_exotic(promoted) || is_exotic(view.type)) continue;  // ATen would throw
        promoted = c10::promoteTypes(promoted, view.type);
    }
    return promoted;
}

// Where a row has a paged cache, only that is addressed through its strides.
bool takes_view(const View &view, const Call &call) {
    const auto is_cache = [](const View &each) { return each.parameter->places != nullptr; };
    return call.row.kernels->takes_views[family()] &&
           (is_cache(view) || std::ranges::none_of(call.views, is_cache));
}

}  // namespace

Launches launches_of(const Call &call) {
    const aclsimKernels *kernels = call.row.kernels;
    if (!kernels || call.views.empty()) return {};
    size_t count = kernels->count;
    uint64_t temporaries = 0;
    const auto add_kernel = [&](const View &view, c10::ScalarType type) {
        const uint64_t bytes = view.descriptor.numel() * c10::elementSize(type);
        if (bytes == 0) return;
        ++count;
        temporaries +=
            (bytes + workspace_alignment - 1) / workspace_alignment * workspace_alignment;
    };
    const c10::ScalarType promoted = kernels->promotes ? promoted_type(call) : call.views[0].type;
    const bool is_scaled =
        kernels->alpha >= 0 && !call.arguments[kernels->alpha].value.toScalar().equal(1);
    // Add and Mul have kernels that take float32 beside a half-precision type.
    const bool mixes = !is_scaled && promoted == c10::kFloat;
    for (const View &view : call.views) {
        const bool is_written = view.parameter->is_written;
        const bool is_strided = !view.descriptor.is_contiguous();
        const bool needs_cast = kernels->promotes && view.type != promoted;
        if (is_read(view, call)) {
            const bool casts = needs_cast && !(mixes && c10::isReducedFloatingType(view.type));
            if (is_strided && (casts || is_scaled || !takes_view(view, call))) {
                add_kernel(view, view.type);
            }
            if (casts) add_kernel(view, promoted);
        }
        if (is_written && needs_cast && view.type != c10::kBool) add_kernel(view, view.type);
        const bool writes_view = view.parameter->places && kernels->takes_views[family()];
        if (is_written && is_strided && !writes_view) add_kernel(view, view.type);
    }
    if (is_scaled && !(kernels->axpy_dtypes[family()] >> acl_type_of(promoted) & 1)) {
        add_kernel(call.views.back(), promoted);  // Mul, and then Add
    }
    const uint64_t own = kernels->workspace + tiling_workspace(call);
    if (count <= 1) return {1, own};
    return {count, own + std::max(temporaries, workspace_alignment)};
}

}  // namespace aclsim
