#include "executor.h"

#include <ATen/EmptyTensor.h>

#include <atomic>

#include "errors.h"
#include "plain_cpu.h"
#include "shapes_only/mode.h"

extern "C" int aclrtSynchronizeStream(void *stream);

namespace aclsim {
namespace {

// A kernel leaves this much of its workspace as NaNs, so that another user of it notices.
constexpr uint64_t spoiled_workspace_bytes = 4096;

// Making a tensor costs as much as a small kernel, so each run leaves its own to the next. Only
// scripts do, which run one at a time under the runtime's lock.
std::vector<at::Tensor> &spare_tensors() {
    static auto &spares = *new std::vector<at::Tensor>;
    return spares;
}

void point_at(at::Tensor &tensor, const View &view, void *address) {
    const auto type = c10::scalarTypeToTypeMeta(view.type);
    const bool is_new = !tensor.defined() || tensor.use_count() > 1 || tensor.dtype() != type;
    if (is_new) {
        c10::Storage storage(c10::Storage::use_byte_size_t(), 0, c10::DataPtr(nullptr, c10::kCPU));
        const c10::DispatchKeySet keys(c10::DispatchKey::CPU);
        tensor = at::detail::make_tensor<DescribedTensor>(std::move(storage), keys, type);
    }
    const auto &[sizes, strides] = std::tie(view.descriptor.sizes, view.descriptor.strides);
    tensor.storage().set_data_ptr_noswap(c10::DataPtr(address, c10::kCPU));
    auto &described = static_cast<DescribedTensor &>(*tensor.unsafeGetTensorImpl());
    const auto is_same = [](c10::IntArrayRef had, const c10::DimVector &wanted) {
        return std::ranges::equal(had, wanted, std::equal_to());
    };
    if (is_new || described.storage_offset() != 0 || !is_same(described.sizes(), sizes) ||
        !is_same(described.strides(), strides)) {
        tensor.storage().set_nbytes(
            at::detail::computeStorageNbytes(sizes, strides, type.itemsize()));
        described.set_sizes_and_strides(sizes, strides, 0);
    }
    described.acl_type = view.descriptor.acl_type;
    described.format = view.descriptor.format;
}

// For tests of the table.
struct CalledRows {
    std::mutex mutex;
    std::vector<aclsimRow *> rows;
} &called = *new CalledRows;

void count_call(aclsimRow &row) {
    if (std::atomic_ref(row.calls).fetch_add(1, std::memory_order_relaxed) > 0) return;
    const std::lock_guard lock(called.mutex);
    called.rows.push_back(&row);
}

}  // namespace

Executor::Executor(aclsimRow &row, const aclsimValue *values)
    : call_(row, values), body_(Code::of(row.body, row.name)) {
    check_rules(call_);
    for (View &view : call_.views) {
        if (view.type == c10::kByte && data_type(view.descriptor.acl_type).per_byte > 1) {
            view.descriptor = packed(view.descriptor);
        }
    }
    launches_ = launches_of(call_);
    count_call(row);
}

int Executor::launch(void *workspace, uint64_t given_size, void *stream) {
    if (const int status = check_before_launch(workspace, given_size, stream)) {
        delete this;
        return status;
    }
    c10::SmallVector<aclsimAccess, 8> accesses;
    for (const View &view : call_.views) {
        accesses.push_back(view.as_access(is_indexed(call_, view) ? ACLSIM_MAP : view.mode()));
    }
    const int64_t size = workspace_size(), stride = 1;
    if (size > 0) accesses.push_back({workspace, nullptr, 1, 1, &size, &stride, ACLSIM_WRITE});
    aclsimKernel kernel{};
    kernel.name = call_.row.name;
    kernel.call_site = call_site_;
    kernel.accesses = accesses.data();
    kernel.access_count = accesses.size();
    kernel.run = run_safely;
    kernel.release = [](void *self) { delete static_cast<Executor *>(self); };
    kernel.data = this;
    kernel.is_host_code = is_python();
    kernel.kernel_count = launches_.kernel_count;
    kernel.tracks_values = 1;
    const bool waits = call_.row.sets_shapes;
    const int status = aclsimLaunch(&kernel, stream);
    return status == 0 && waits ? aclrtSynchronizeStream(stream) : status;
}

int Executor::check_before_launch(void *workspace, uint64_t given_size, void *stream) const {
    if (workspace_size() > (workspace ? given_size : 0)) {
        const std::string message =
            c10::str(call_.row.name, ": the workspace ",
                     workspace ? c10::str("has ", given_size, " bytes") : "is null",
                     ", but the call needs ", workspace_size(), " bytes");
        return aclsimFail(workspace ? ACLNN_ERR_PARAM_INVALID : ACLNN_ERR_PARAM_NULLPTR,
                          message.c_str());
    }
    // This wait refuses a capture, which the caller's descriptors would not outlive.
    return call_.row.sets_shapes ? aclrtSynchronizeStream(stream) : 0;
}

const char *Executor::run_safely(void *self, void *const *addresses) {
    try {
        static_cast<Executor *>(self)->run(addresses);
        return nullptr;
    } catch (const std::exception &error) {
        // Plain data: kernels still run after a thread's destructors have.
        static thread_local char message[1024];
        std::snprintf(message, sizeof message, "%s", cause_of(error).c_str());
        return message;
    }
}

void Executor::run(void *const *addresses) const {
    const PlainCpuScope scope;
    Tensors tensors = host_tensors(addresses);
    const torch::jit::Stack stack = run_body(tensors);
    const auto keep = [&](int view, const at::Tensor &result) { store(result, view, tensors); };
    call_.for_each_result(stack.back(), keep);
    declare_places(call_, tensors);  // only now, since the body has checked the indices
    if (workspace_size() > 0) {
        std::memset(addresses[tensors.size()], 0xff,
                    std::min(workspace_size(), spoiled_workspace_bytes));
    }
    keep_for_next_run(tensors);
}

void Executor::keep_for_next_run(Tensors &tensors) const {
    if (!is_python()) std::move(tensors.begin(), tensors.end(), spare_tensors().begin());
}

Tensors Executor::host_tensors(void *const *addresses) const {
    Tensors tensors(call_.views.size());
    if (!is_python()) {
        auto &spares = spare_tensors();
        if (spares.size() < tensors.size()) spares.resize(tensors.size());
        std::move(spares.begin(), spares.begin() + tensors.size(), tensors.begin());
    }
    for (size_t index = 0; index < tensors.size(); ++index) {
        point_at(tensors[index], call_.views[index], addresses[index]);
    }
    return tensors;
}

torch::jit::Stack Executor::run_body(const Tensors &tensors) const {
    torch::jit::Stack stack =
        call_.row.in_float32 ? call_.stack(widened(tensors)) : call_.stack(tensors);
    body_.run(stack);
    return stack;
}

Tensors Executor::widened(Tensors tensors) const {
    for (size_t index = 0; index < tensors.size(); ++index) {
        const View &view = call_.views[index];
        const bool is_half = view.type == c10::kHalf || view.type == c10::kBFloat16;
        if (is_half && view.parameter->is_in_body) {
            tensors[index] = tensors[index].to(c10::kFloat);
        }
    }
    return tensors;
}

void Executor::store(const at::Tensor &result, int view, const Tensors &tensors) const {
    if (result.is_same(tensors[view])) return;
    at::Tensor out = tensors[view];
    const char *name = call_.views[view].parameter->name;
    if (call_.row.sets_shapes) {
        TORCH_CHECK(result.numel() <= out.numel(), name, " has too little room for its result");
        call_.callers_descriptors[view]->sizes.assign(result.sizes().begin(), result.sizes().end());
        out = out.view(-1).narrow(0, 0, result.numel());
    }
    TORCH_CHECK(result.numel() == out.numel(), name, " has shape ", out.sizes(),
                ", but its result has ", result.sizes());
    const at::Tensor shaped = result.sizes() == out.sizes() ? result : result.reshape(out.sizes());
    out.copy_(shaped);
    // A body may compute whole numbers as floats. Anything else would be lost in this copy.
    TORCH_CHECK(c10::canCast(result.scalar_type(), out.scalar_type()) ||
                    out.to(result.scalar_type()).equal(shaped),
                name, " is ", data_type(call_.views[view].descriptor.acl_type).name,
                ", which cannot hold its ", data_type(acl_type_of(result.scalar_type())).name,
                " result");
}

extern "C" ACLSIM_API int aclsimPlan(aclsimRow *row, const aclsimValue *values,
                                     uint64_t *workspace_size, void **executor) {
    const bool is_sparing = is_shapes_only();
    if (is_sparing) forget_described();
    const auto go_on_without = [&](aclsimNoteKind kind, const std::string &reason) {
        auto *call = new TurnedDownCall(kind, row->name, reason);
        call->add_arguments(*row, values);
        *executor = static_cast<PlannedCall *>(call);
        *workspace_size = 0;
        return 0;
    };
    try {
        Executor *planned = is_sparing ? plan_sparingly(*row, values) : new Executor(*row, values);
        *executor = static_cast<PlannedCall *>(planned);
        *workspace_size = planned->workspace_size();
        return 0;
    } catch (const Refusal &refusal) {
        if (is_sparing) return go_on_without(ACLSIM_NOTE_REFUSED, refusal.what());
        const std::string message = c10::str("a card refuses ", row->name, ": ", refusal.what());
        return aclsimFail(refusal.code, message.c_str());
    } catch (const NotModelled &form) {
        if (is_sparing) return go_on_without(ACLSIM_NOTE_NOT_MODELLED, form.what());
        return aclsimNotModelled(c10::str(row->name, " with ", form.what()).c_str());
    } catch (const std::exception &error) {
        if (is_sparing) return go_on_without(ACLSIM_NOTE_REFUSED, cause_of(error));
        const std::string message = c10::str(row->name, ": ", cause_of(error));
        return aclsimFail(ACLNN_ERR_PARAM_INVALID, message.c_str());
    }
}

extern "C" ACLSIM_API int aclsimExecute(void *workspace, uint64_t workspace_size, void *executor,
                                        void *stream) {
    return static_cast<PlannedCall *>(executor)->launch(workspace, workspace_size, stream);
}

// For an executor that is never launched.
extern "C" ACLSIM_API int aclDestroyAclOpExecutor(void *executor) {
    delete static_cast<PlannedCall *>(executor);
    return 0;
}

// For tests of the table: the operators planned since the last such call, with spaces between.
extern "C" ACLSIM_API const char *aclsimUsedOperators() {
    static thread_local std::string names;
    const std::lock_guard lock(called.mutex);
    names.clear();
    for (aclsimRow *row : std::exchange(called.rows, {})) {
        names.append(row->name).append(" ");
        std::atomic_ref(row->calls).store(0);
    }
    return names.c_str();
}

}  // namespace aclsim
