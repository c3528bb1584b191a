// For --check: the parts of a tensor that a call really touches, which only its indices tell.
#include <span>

#include "call.h"
#include "code.h"

namespace aclsim {
namespace {

// Beyond this many separate runs, the whole tensor counts as touched.
constexpr size_t most_runs = 4096;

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

void declare(const View &view, int64_t offset, c10::IntArrayRef sizes, c10::IntArrayRef strides) {
    if (std::ranges::count(sizes, 0) > 0) return;
    const TensorDescriptor &tensor = view.descriptor;
    const int64_t element = c10::elementSize(view.type);
    const aclsimAccess access{tensor.storage + (tensor.offset + offset) * element,
                              nullptr,
                              element,
                              std::ssize(sizes),
                              sizes.data(),
                              strides.data(),
                              view.mode()};
    TORCH_CHECK(aclsimAccessNow(&access), "an index lies outside ", view.parameter->name);
}

}  // namespace

// For most kernels a card copies a strided tensor, and so touches all of it.
bool is_indexed(const Call &call, const View &view) {
    return view.parameter->places && is_checking() && view.descriptor.numel() > 0 &&
           (view.descriptor.is_contiguous() || call.row.kernels->takes_views[family()]);
}

void declare_places(const Call &call, const Tensors &tensors) {
    for (const View &view : call.views) {
        if (!is_indexed(call, view)) continue;
        torch::jit::Stack stack = call.stack(tensors);
        Code::of(*view.parameter->places, call.row.name).run(stack);
        const auto &places = stack.back().toTupleRef().elements();
        const at::Tensor &offsets = places[0].toTensor();
        const auto runs = runs_of({offsets.const_data_ptr<int64_t>(), size_t(offsets.numel())});
        if (runs.size() > most_runs) {
            declare(view, 0, view.descriptor.sizes, view.descriptor.strides);
            continue;
        }
        auto sizes = places[1].toIntVector(), strides = places[2].toIntVector();
        sizes.insert(sizes.begin(), 0);
        strides.insert(strides.begin(), 0);
        for (const Run &run : runs) {
            sizes[0] = run.count;
            strides[0] = run.step;
            declare(view, run.first, sizes, strides);
        }
    }
}

}  // namespace aclsim
