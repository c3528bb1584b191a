// Callbacks around each of PyTorch's operators, and each step of a backward pass.
#include <pthread.h>
#include <torch_npu/csrc/core/npu/NPUStream.h>

#include <map>

#include "watcher/watcher.h"

namespace aclsim {
namespace {

// What is to be marked when an operator has returned.
struct Aftermath : at::ObserverContext {
    Aftermath(std::vector<at::Tensor> tensors, Mark mark)
        : tensors(std::move(tensors)), mark(mark) {}

    std::vector<at::Tensor> tensors;
    Mark mark;
};

// The lines that made the latest nodes of the autograd graph, for threads with no Python frames.
struct ForwardSite {
    std::atomic<uint64_t> node;
    std::atomic<const char *> site;
} forward_sites[1 << 17];

uint64_t node_of(uint64_t thread, int64_t sequence) {
    return (thread << 40) + (thread << 16) + sequence;
}
ForwardSite &slot_of(uint64_t node) { return forward_sites[node % std::size(forward_sites)]; }

void remember_forward_site(const at::RecordFunction &call, const char *site) {
    const uint64_t node = node_of(at::RecordFunction::currentThreadId(), call.seqNr());
    slot_of(node).site = site;
    slot_of(node).node = node;
}

// An operator may make a few nodes, but tells only of its first.
const char *forward_site_of(const at::RecordFunction &step) {
    for (int64_t number = step.seqNr(); number >= 0 && number > step.seqNr() - 4; --number) {
        const uint64_t node = node_of(step.forwardThreadId(), number);
        if (slot_of(node).node == node) return slot_of(node).site;
    }
    return nullptr;
}

bool is_forked = false;
thread_local int operator_depth = 0;

bool is_shapes_only() {
    static const char *const setting = std::getenv("ACL_SIM_SHAPES_ONLY");
    return setting && *setting == '1';
}

// int8 holds quantised numbers.
bool holds_numbers(at::ScalarType type) {
    return at::isFloatingType(type) || at::isComplexType(type) || type == at::kChar;
}

// Null unless the operator is called on a tensor of a card.
const at::Tensor *self_of(const at::RecordFunction &call) {
    if (call.inputs().size() < 2 || !call.inputs()[0].isTensor()) return nullptr;
    const at::Tensor &self = call.inputs()[0].toTensor();
    return self.is_privateuseone() && self.has_storage() &&
                   !self.key_set().has(c10::DispatchKey::Python)
               ? &self
               : nullptr;
}

// `torch.load` and safetensors copy a checkpoint as bytes, and only then say what those hold.
bool gives_bytes_a_float_type(const at::RecordFunction &call, const at::Tensor &self) {
    const std::string_view name = call.name();
    const c10::IValue &other = call.inputs()[1];
    if (name == "aten::set_") return other.isStorage() && holds_numbers(self.scalar_type());
    return name == "aten::view" && other.isInt() && self.scalar_type() == at::kByte &&
           holds_numbers(other.toScalarType());
}

// Others are autograd's functions, and the calls that torch_npu queues.
bool is_dispatched(std::string_view name) { return name.find("::") != name.npos; }

// Such a call is planned on the thread of torch_npu's task queue, which has no frames.
bool is_planned_later(std::string_view name) {
    static const char *const queue = std::getenv("TASK_QUEUE_ENABLE");
    if (!is_shapes_only() || operator_depth == 0) return false;
    if (name.starts_with("aclnn")) return queue && *queue == '2';
    return !name.empty() && std::isupper(name[0]) && !name.starts_with("Hccl");
}

std::unique_ptr<at::ObserverContext> before_operator(const at::RecordFunction &call) {
    if (is_forked) return nullptr;
    if (!is_dispatched(call.name())) {
        if (is_planned_later(call.name())) aclsimSetQueuedSite(operator_site);
        if (call.seqNr() >= 0) remember_forward_site(call, aclsimCallSite());
        return nullptr;
    }
    watch_allocator();
    if (operator_depth++ == 0) operator_site = aclsimCallSite();
    if (call.seqNr() >= 0) remember_forward_site(call, operator_site);
    if (!is_shapes_only()) return nullptr;
    const std::string_view name = call.name();
    if (name.starts_with("c10d::"))
        return std::make_unique<Aftermath>(pretended_results(call), doubt);
    const at::Tensor *self = self_of(call);
    if (self && name == "aten::copy_") aclsimSetCopiesFloats(holds_numbers(self->scalar_type()));
    if (!self || operator_depth > 1 || !gives_bytes_a_float_type(call, *self)) return nullptr;
    return std::make_unique<Aftermath>(std::vector{*self}, drop);
}

void after_operator(const at::RecordFunction &call, at::ObserverContext *context) {
    if (is_forked) return;
    if (!is_dispatched(call.name())) {
        if (!is_planned_later(call.name())) return;
        c10_npu::getCurrentNPUStream().stream();  // waits until the queue is empty
        return aclsimSetQueuedSite(nullptr);
    }
    count_last_allocation();
    if (const auto *aftermath = static_cast<Aftermath *>(context)) {
        for (const at::Tensor &tensor : aftermath->tensors) {
            if (aftermath->mark == drop && tensor.nbytes() <= ACLSIM_SMALL_FLOAT_BYTES) continue;
            mark_in_stream_order(call.name(), tensor, aftermath->mark);
        }
    }
    if (operator_depth > 0 && --operator_depth == 0) aclsimSetCopiesFloats(0);
}

const char *as_backward(const char *forward) {
    static auto &mutex = *new std::mutex;
    static auto &sites = *new std::map<const char *, std::string>;
    const std::lock_guard lock(mutex);
    std::string &site = sites[forward];
    if (site.empty()) {
        const std::string_view lines = forward ? forward : "";
        site = forward ? std::string(lines.substr(0, lines.find('\n'))) + ", backward"
                       : "the backward pass";
    }
    return site.c_str();
}

std::unique_ptr<at::ObserverContext> before_backward(const at::RecordFunction &step) {
    if (is_forked) return nullptr;
    aclsimSetBackwardSite(as_backward(forward_site_of(step)));
    return nullptr;
}

__attribute__((constructor)) void watch_operators() {
    pthread_atfork(nullptr, nullptr, [] { is_forked = true; });
    at::addGlobalCallback(at::RecordFunctionCallback(before_operator, after_operator)
                              .needsInputs(true)
                              .scopes({at::RecordScope::FUNCTION}));
    at::addGlobalCallback(
        at::RecordFunctionCallback(before_backward).scopes({at::RecordScope::BACKWARD_FUNCTION}));
}

}  // namespace
}  // namespace aclsim
