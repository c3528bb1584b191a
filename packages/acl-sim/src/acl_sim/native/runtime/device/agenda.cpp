#include "runtime/device/agenda.h"

#include "runtime/base/settings.h"

namespace aclsim {

Scheduler::Agenda::Agenda(Scheduler &scheduler, const Demand &demand, HostCode host_code)
    : scheduler_(scheduler), demand_(demand), host_code_(host_code) {
    start_afresh();
}

bool Scheduler::Agenda::run_next(Lock &lock) {
    while (!candidates_.empty()) {
        const Entry entry = candidates_.top();
        candidates_.pop();
        if (!can_run(*entry.queue)) {
            set_aside(entry);
            continue;
        }
        const uint64_t upsets = scheduler_.upsets();
        scheduler_.run_first(*entry.queue, lock);
        if (scheduler_.upsets() != upsets) {
            start_afresh();
        } else {
            add(*entry.queue, entry.demanded);
            reconsider_after(*entry.queue);
        }
        return true;
    }
    return false;
}

void Scheduler::Agenda::start_afresh() {
    candidates_ = {};
    behind_.clear();
    blocked_.clear();
    for (const auto &[queue, count] : demand_) add(*queue, count);
}

void Scheduler::Agenda::add(Queue &queue, uint64_t demanded) {
    if (queue.finished >= demanded || queue.in_host_code) return;
    const uint64_t order = queue.pending.front().order;
    const uint64_t priority = settings().schedule == Schedule::lazy    ? order
                              : settings().schedule == Schedule::eager ? ~order
                                                                       : scheduler_.random_();
    candidates_.push({priority, &queue, demanded});
}

// A card that has stopped drops its tasks, ready or not.
bool Scheduler::Agenda::can_run(const Queue &queue) const {
    if (scheduler_.is_stopped(queue.device)) return true;
    const Action &action = *queue.pending.front().action;
    return action.is_ready() && (host_code_ == HostCode::run || !action.is_host_code());
}

void Scheduler::Agenda::set_aside(const Entry &entry) {
    if (const auto earlier = entry.queue->pending.front().action->prerequisite()) {
        behind_.emplace(Awaited(earlier->queue.get(), earlier->count), entry);
    } else {
        blocked_.push_back(entry);
    }
}

void Scheduler::Agenda::reconsider_after(Queue &advanced) {
    const auto [first, end] = behind_.equal_range({&advanced, advanced.finished});
    for (auto next = first; next != end; ++next) candidates_.push(next->second);
    behind_.erase(first, end);
    for (const Entry &entry : blocked_) candidates_.push(entry);
    blocked_.clear();
}

}  // namespace aclsim
