// For --check: the parts of a tensor that a call really touches, which only its indices tell.
#include <span>

#include "call.h"
#include "code.h"

namespace aclsim {
namespace {

constexpr size_t most_declared_runs = 4096;

bool is_checking() {
    static const char *const setting = std::getenv("ACL_SIM_CHECKING");
    return setting && *setting == '1';
}

// Parts that lie at even steps, in elements.
struct Run {
    int64_t first, count, step;
};

std::vector<Run> runs_of(std::span<const int64_t> sorted_offsets) {
    std::vector<Run> runs;
    for (const int64_t offset : sorted_offsets) {
        if (!runs.empty()) {
            Run &last = runs.back();
            if (last.count == 1) last.step = offset - last.first;
            if (offset == last.first + last.count * last.step) {
                ++last.count;
                continue;
            }
        }
        runs.push_back({offset, 1, 0});
    }
    return runs;
}

}  // namespace

// For most kernels a card copies a strided tensor, and so touches all of it.
bool is_indexed(const Call &call, const View &view) {
    return view.parameter->places && is_checking() && view.descriptor.numel() > 0 &&
           (view.descriptor.is_contiguous() || call.row.kernels->takes_views[family()]);
}

void for_each_place(const Call &call, const View &view, const Tensors &tensors, size_t most_runs,
                    c10::function_ref<void(const aclsimAccess &)> use) {
    torch::jit::Stack stack = call.stack(tensors);
    Code::of(*view.parameter->places, call.row.name).run(stack);
    const auto &places = stack.back().toTupleRef().elements();
    const at::Tensor &offsets = places[0].toTensor();
    const auto runs = runs_of({offsets.const_data_ptr<int64_t>(), size_t(offsets.numel())});
    const aclsimAccess whole = view.as_access(view.mode());
    if (runs.size() > most_runs) return use(whole);
    auto sizes = places[1].toIntVector(), strides = places[2].toIntVector();
    if (std::ranges::count(sizes, 0) > 0) return;
    sizes.insert(sizes.begin(), 0);
    strides.insert(strides.begin(), 0);
    for (const Run &run : runs) {
        sizes[0] = run.count;
        strides[0] = run.step;
        use({static_cast<const char *>(whole.address) + run.first * whole.element_size, nullptr,
             whole.element_size, std::ssize(sizes), sizes.data(), strides.data(), whole.mode});
    }
}

void declare_places(const Call &call, const Tensors &tensors) {
    for (const View &view : call.views) {
        if (!is_indexed(call, view)) continue;
        for_each_place(call, view, tensors, most_declared_runs, [&](const aclsimAccess &place) {
            TORCH_CHECK(aclsimAccessNow(&place), "an index lies outside ", view.parameter->name);
        });
    }
}

}  // namespace aclsim
