// Changing the record of a tensor's values, in the order of its stream.
#include <torch_npu/csrc/core/npu/NPUStream.h>

#include "watcher/watcher.h"

namespace aclsim {
namespace {

// It does not keep the tensor's memory alive.
struct PendingMark {
    std::vector<int64_t> sizes, strides;
    Mark mark;
    aclsimAccess access;
};

const char *run_mark(void *data, void *const *) {
    const auto *pending = static_cast<PendingMark *>(data);
    pending->mark(pending->access);
    return nullptr;
}

}  // namespace

void doubt(const aclsimAccess &view) { aclsimDoubtValues(&view, ACLSIM_VALUES_MADE_UP); }

void drop(const aclsimAccess &view) {
    if (aclsimValuesOf(&view) == ACLSIM_VALUES_REAL) aclsimSetValues(&view, ACLSIM_VALUES_ABSENT);
}

void mark_in_stream_order(const char *call, const at::Tensor &tensor, Mark mark) {
    auto *pending = new PendingMark{tensor.sizes().vec(), tensor.strides().vec(), mark, {}};
    pending->access = {tensor.const_data_ptr(),
                       nullptr,
                       int64_t(tensor.itemsize()),
                       tensor.dim(),
                       pending->sizes.data(),
                       pending->strides.data(),
                       ACLSIM_MAP};
    aclsimKernel kernel{};
    kernel.name = call;
    kernel.call_site = operator_site;
    kernel.run = run_mark;
    kernel.release = [](void *self) { delete static_cast<PendingMark *>(self); };
    kernel.data = pending;
    kernel.tracks_values = 1;
    // Asking for the stream's handle waits until torch_npu's task queue is empty.
    aclsimLaunch(&kernel, c10_npu::getCurrentNPUStream(tensor.get_device()).stream());
}

}  // namespace aclsim
