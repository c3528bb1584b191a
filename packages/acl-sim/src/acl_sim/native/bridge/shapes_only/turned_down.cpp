#include <deque>
#include <span>

#include "bridge/errors.h"
#include "bridge/shapes_only/mode.h"

namespace aclsim {
namespace {

// Never destroyed: torch_npu still calls in after a thread's destructors have run.
std::vector<TensorDescriptor> &described_by_this_thread() {
    static thread_local auto &described = *new std::vector<TensorDescriptor>;
    return described;
}

// Such a call cannot be handed to its caller, who launches them in the order of their planning.
struct RowlessCalls {
    std::mutex mutex;
    std::map<std::string, std::deque<TurnedDownCall *>> by_name;
} &rowless = *new RowlessCalls;

}  // namespace

void remember_described(const TensorDescriptor &tensor) {
    described_by_this_thread().push_back(tensor);
}

void forget_described() { described_by_this_thread().clear(); }

TurnedDownCall::TurnedDownCall(aclsimNoteKind kind, const std::string &name,
                               const std::string &reason)
    : name_(name) {
    aclsimNote(kind, name.c_str(), call_site_, reason.c_str());
}

void TurnedDownCall::add(const TensorDescriptor *tensor, aclsimAccessMode mode) {
    if (!tensor || tensor->is_on_host) return;
    try {
        const DataType &type = data_type(tensor->acl_type);
        const int64_t size = c10::elementSize(type.in_aten);
        operands_.push_back({type.per_byte > 1 ? packed(*tensor) : *tensor, size, mode});
    } catch (const NotModelled &) {
        operands_.push_back({*tensor, 1, mode});  // its elements' size is unknown
    }
}

void TurnedDownCall::add_arguments(const aclsimRow &row, const aclsimValue *values) {
    for (size_t index = 0; index < row.parameter_count; ++index) {
        const aclsimParameter &parameter = row.parameters[index];
        const aclsimAccessMode mode = parameter.is_written ? ACLSIM_WRITE : ACLSIM_READ;
        const void *given = values[index].pointer;
        if (parameter.kind == ACLSIM_TENSOR) {
            add(static_cast<const TensorDescriptor *>(given), mode);
        } else if (parameter.kind == ACLSIM_TENSORS && given) {
            for (const auto *each : *static_cast<const TensorListDescriptor *>(given))
                add(each, mode);
        }
    }
}

std::vector<aclsimAccess> TurnedDownCall::accesses() const {
    std::vector<aclsimAccess> all;
    for (const auto &[tensor, element_size, mode] : operands_) {
        all.push_back(tensor.as_access(element_size, mode));
    }
    return all;
}

const char *TurnedDownCall::run(void *self, void *const *) {
    for (const aclsimAccess &access : static_cast<TurnedDownCall *>(self)->accesses()) {
        if (access.mode == ACLSIM_WRITE) aclsimSetValues(&access, ACLSIM_VALUES_ABSENT);
        if (access.mode == ACLSIM_MAP) aclsimDoubtValues(&access, ACLSIM_VALUES_MADE_UP);
    }
    return nullptr;
}

int TurnedDownCall::launch(void *, uint64_t, void *stream) {
    const std::vector<aclsimAccess> all = accesses();
    aclsimKernel kernel{};
    kernel.name = name_.c_str();
    kernel.call_site = call_site_;
    kernel.accesses = all.data();
    kernel.access_count = all.size();
    kernel.run = run;
    kernel.release = [](void *self) { delete static_cast<TurnedDownCall *>(self); };
    kernel.data = this;
    kernel.tracks_values = 1;
    return aclsimLaunch(&kernel, stream);
}

// It cannot find the caller's outputs, which torch_npu has set to no workspace and no executor.
extern "C" ACLSIM_API int aclsimPlanWithoutRow(const char *name) {
    if (!is_shapes_only()) return aclsimNotModelled(name);
    auto *call = new TurnedDownCall(ACLSIM_NOTE_NOT_MODELLED, name, "");
    for (const TensorDescriptor &tensor : described_by_this_thread())
        call->add(&tensor, ACLSIM_MAP);
    forget_described();
    const std::lock_guard lock(rowless.mutex);
    rowless.by_name[name].push_back(call);
    return 0;
}

extern "C" ACLSIM_API int aclsimExecuteWithoutRow(const char *name, void *stream) {
    std::unique_lock lock(rowless.mutex);
    auto &planned = rowless.by_name[name];
    TurnedDownCall *call = planned.empty() ? nullptr : planned.front();
    if (call) planned.pop_front();
    lock.unlock();
    return call ? call->launch(nullptr, 0, stream) : aclsimNotModelled(name);
}

}  // namespace aclsim
