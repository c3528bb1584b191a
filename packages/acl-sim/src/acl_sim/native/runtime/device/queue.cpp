#include "runtime/device/queue.h"

#include <set>

#include "runtime/base/settings.h"
#include "runtime/job/usage.h"

namespace aclsim {
namespace {

// Slots are reused, lowest first, to keep clocks short.
struct Slots {
    std::set<size_t> free;
    size_t next = host_slot + 1;
};

Slots &slots() {
    static Slots &instance = *new Slots;
    return instance;
}

void take_stream(int device, bool takes_hardware_queue) {
    if (!take(Resource::stream_ids, device, 1, settings().stream_id_limit)) {
        fail(ACL_ERROR_RT_NO_STREAM_RESOURCE, "all ", settings().stream_id_limit,
             " stream ids of card ", device,
             " are in use; each graph holds one for each stream that it captured");
    }
    if (takes_hardware_queue &&
        !take(Resource::hardware_queues, device, 1, settings().stream_limit)) {
        give_back(Resource::stream_ids, device, 1);
        const char *cause = settings().features.software_queues
                                ? ""
                                : "; each graph holds one for each stream that it captured";
        fail(ACL_ERROR_RT_NO_STREAM_RESOURCE, "all ", settings().stream_limit, " streams of card ",
             device, " are in use", cause);
    }
}

}  // namespace

bool Position::is_reached() const { return queue->finished >= count; }

Queue::Queue(int device, bool takes_hardware_queue)
    : device(device), has_hardware_queue(takes_hardware_queue), name("a stream") {
    take_stream(device, takes_hardware_queue);
    auto &free = slots().free;
    slot = free.empty() ? slots().next++ : free.extract(free.begin()).value();
    if (settings().check) name = intern(text("stream ", slot));
}

void Queue::close() {
    give_back(Resource::stream_ids, device, 1);
    if (has_hardware_queue) give_back(Resource::hardware_queues, device, 1);
    slots().free.insert(slot);
}

Actor Queue::actor_of(const Task &task) const {
    const Action &action = *task.action;
    return {slot,       name,  action.name(),    action.call_site(),
            task.order, graph, task.replayed_on, action.is_collective()};
}

}  // namespace aclsim
