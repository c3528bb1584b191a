// PyTorch's fake process group lets one rank run alone. Its collectives never reach the runtime, so
// this takes the memory of its communicator, and marks its results as made up.
#include <list>
#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>

#include "watcher/watcher.h"

namespace aclsim {
namespace {

using Group = c10::intrusive_ptr<c10d::ProcessGroup>;

struct Communicator {
    c10::weak_intrusive_ptr<c10d::ProcessGroup> group;
    void *memory;
};

void hold_communicator_memory(const Group &group, int device) {
    static auto &mutex = *new std::mutex;
    static auto &held = *new std::list<Communicator>;
    const std::lock_guard lock(mutex);
    bool is_held = false;
    held.remove_if([&](const Communicator &each) {
        is_held |= each.group._unsafe_get_target() == group.get();
        if (!each.group.expired()) return false;
        aclsimReleaseCommunicatorMemory(each.memory);
        return true;
    });
    if (is_held) return;
    void *memory = nullptr;  // the summary tells if the card had no room
    aclsimHoldCommunicatorMemory(device, &memory);
    held.push_back({c10::weak_intrusive_ptr<c10d::ProcessGroup>(group), memory});
}

void gather_on_card(const c10::IValue &value, std::vector<at::Tensor> &tensors) {
    if (value.isList()) {
        for (const c10::IValue &each : value.toListRef()) gather_on_card(each, tensors);
    } else if (value.isTensor() && value.toTensor().is_privateuseone() &&
               value.toTensor().has_storage()) {
        tensors.push_back(value.toTensor());
    }
}

}  // namespace

// Each of c10d's operators takes its results first, and its group as the first object.
std::vector<at::Tensor> pretended_results(const at::RecordFunction &collective) {
    const auto inputs = collective.inputs();
    const auto given = std::ranges::find_if(inputs, &c10::IValue::isCustomClass);
    std::vector<at::Tensor> results;
    if (given != inputs.end()) gather_on_card(inputs[0], results);
    if (results.empty()) return {};
    if (given->toObjectRef().type() != c10::getCustomClassType<Group>()) return {};
    const Group group = given->toCustomClass<c10d::ProcessGroup>();
    if (group->getSize() == 1 ||
        std::ranges::none_of(group->getDeviceTypes(), &c10::Device::is_privateuseone) ||
        group->getBackend(c10::kPrivateUse1)->getBackendName() != "fake") {
        return {};
    }
    hold_communicator_memory(group, results[0].get_device());
    const std::string which = c10::str("rank ", group->getRank(), " of ", group->getSize());
    aclsimNote(ACLSIM_NOTE_FAKE_GROUP, which.c_str(), nullptr, "");
    const std::string_view name = collective.name();
    const bool is_root = name == "c10d::broadcast_" && given[1].toInt() == group->getRank();
    if (is_root || name == "c10d::send" || name == "c10d::barrier") return {};
    return results;
}

}  // namespace aclsim
