#include "runtime/device/scheduler.h"

#include "runtime/base/settings.h"
#include "runtime/device/agenda.h"
#include "runtime/device/pinned_guard.h"

namespace aclsim {

Deadline deadline_after(int milliseconds) {
    if (milliseconds <= 0) return {};
    return std::chrono::steady_clock::now() + std::chrono::milliseconds(milliseconds);
}

Scheduler &scheduler() {
    static Scheduler &instance = *new Scheduler;
    return instance;
}

Scheduler::Scheduler() : random_(settings().seed) {
    if (settings().check) host_clock_ = std::make_shared<Clock>();
}

void Scheduler::close_queue(Queue &queue) {
    while (!queue.pending.empty() && !queue.in_host_code) {
        abandon_first(queue, "its stream was destroyed");
    }
    queue.close();
}

void Scheduler::close_when_idle(Queue &queue) {
    struct Closing : Action {
        const char *name() const override { return "closing a queue"; }
        void perform(Queue &idle, const Task &, Lock &) override { idle.close(); }
    };
    issue(queue, std::make_shared<Closing>());
}

void Scheduler::issue(Queue &queue, std::shared_ptr<Action> action) {
    if (auto instance = action->instance_for(queue)) action = std::move(instance);
    if (queue.pending.empty()) {
        queue.index_among_unfinished = unfinished_.size();
        unfinished_.push_back(queue.shared_from_this());
    }
    queue.pending.push_back({std::move(action), ++issued_, host_clock_, queue.replayed_on});
    ++queue.issued;
    ++backlog_;
    notify();
}

void Scheduler::notify() const {
    const Process &self = *Process::self();
    if (self.presence.waiters > 0) self.notify();
}

std::vector<Position> Scheduler::all_work(std::optional<int> device) const {
    std::vector<Position> ends;
    for (const auto &queue : unfinished_) {
        if (!device || queue->device == *device) ends.push_back(queue->end());
    }
    std::stable_sort(ends.begin(), ends.end(),
                     [](auto &one, auto &other) { return one.queue->slot < other.queue->slot; });
    return ends;
}

// Adds the target, and all that it depends on. Says whether that was anything new.
bool Scheduler::extend(Demand &demand, Position target) {
    bool grew = false;
    for (std::vector<Position> wanted{std::move(target)}; !wanted.empty();) {
        const auto [queue, count] = std::move(wanted.back());
        wanted.pop_back();
        if (count <= queue->finished) continue;
        uint64_t &demanded = demand[queue];
        for (demanded = std::max(demanded, queue->finished); demanded < count; ++demanded) {
            const Task &task = queue->pending[demanded - queue->finished];
            if (auto earlier = task.action->prerequisite()) wanted.push_back(std::move(*earlier));
            grew = true;
        }
    }
    return grew;
}

// A wait on a word does not say who will set it. Look for that task; failing that, try everything.
bool Scheduler::demand_writers(Demand &demand) const {
    std::set<const void *> words;
    for (const auto &[queue, count] : demand) {
        if (queue->finished < count) words.insert(queue->pending.front().action->awaited_word());
    }
    words.erase(nullptr);
    if (words.empty()) return false;
    std::optional<Position> earliest;
    uint64_t earliest_order = UINT64_MAX;
    for (const auto &queue : unfinished_) {
        uint64_t count = std::max(queue->finished, demand.count_of(*queue));
        for (; count < queue->issued; ++count) {
            const Task &task = queue->pending[count - queue->finished];
            if (task.order > earliest_order) break;
            if (words.count(task.action->written_word())) {
                earliest = {queue, count + 1};
                earliest_order = task.order;
            }
        }
    }
    if (earliest) return extend(demand, *earliest);
    bool grew = false;
    for (const Position &end : all_work()) grew |= extend(demand, end);
    return grew;
}

void Scheduler::run_first(Queue &queue, Lock &lock) {
    if (is_stopped(queue.device)) return abandon_first(queue, failures_.at(queue.device).message);
    const Task &task = queue.pending.front();
    Action &action = *task.action;
    if (settings().check) {
        if (queue.last_host_clock != task.host_clock) {
            queue.last_host_clock = task.host_clock;
            queue.clock.join(*task.host_clock);
        }
        if (!action.only_orders()) queue.clock.set(queue.slot, ++ticks_);
    }
    queue.in_host_code = action.is_host_code();
    try {
        action.perform(queue, task, lock);
    } catch (const Failure &failure) {
        const int code = action.is_collective() ? ACL_ERROR_RT_AICPU_EXCEPTION
                                                : ACL_ERROR_RT_VECTOR_CORE_EXCEPTION;
        const std::string call = describe_call(action.name(), action.call_site());
        failures_.try_emplace(queue.device,
                              Failure{code, text(call, " failed on the card: ", failure.message)});
        ++failed_tasks_;
        queue.in_host_code = false;
        return abandon_first(queue, failure.message);
    }
    queue.in_host_code = false;
    if (action.is_finished()) finish_first(queue);
}

void Scheduler::mark_idle(Queue &queue) {
    const size_t index = queue.index_among_unfinished;
    unfinished_.back()->index_among_unfinished = index;
    std::swap(unfinished_[index], unfinished_.back());
    unfinished_.pop_back();
}

void Scheduler::finish_first(Queue &queue) {
    queue.pending.pop_front();
    ++queue.finished;
    --backlog_;
    if (queue.pending.empty()) mark_idle(queue);
    notify();
}

void Scheduler::abandon_first(Queue &queue, const std::string &reason) {
    queue.pending.front().action->abandon(reason);
    finish_first(queue);
}

void Scheduler::run_demanded(Demand &demand, Lock &lock, HostCode host_code) {
    do {
        Agenda agenda(*this, demand, host_code);
        while (agenda.run_next(lock)) {
        }
    } while (demand_writers(demand));
}

void Scheduler::try_to_reach(const std::vector<Position> &targets, Lock &lock, HostCode host_code) {
    Demand demand;
    for (const Position &target : targets) extend(demand, target);
    run_demanded(demand, lock, host_code);
}

bool Scheduler::is_stopped(int device) const {
    return !failures_.empty() && failures_.count(device) && stopping_cards_.count(device);
}

void Scheduler::require_not_stopped(int device) const {
    if (!is_stopped(device)) return;
    const Failure &failure = failures_.at(device);
    fail(failure.code, failure.message, "\n  Card ", device,
         " now takes no more work from this process, as a real one would not.");
}

void Scheduler::raise_failure(int device) {
    require_not_stopped(device);
    if (auto failed = failures_.extract(device)) throw failed.mapped();
}

void Scheduler::host_has_seen(const Clock &clock) {
    if (!settings().check) return;
    auto later = std::make_shared<Clock>(*host_clock_);
    later->join(clock);
    host_clock_ = std::move(later);
    PinnedGuard::release_those_seen(*host_clock_);
}

const Clock &Scheduler::tick_host() {
    Clock tick;
    tick.set(host_slot, ++ticks_);
    host_has_seen(tick);
    return *host_clock_;
}

// The host's clock only grows, so the oldest task that is still to run knows the least.
const Clock &Scheduler::settled_clock() const {
    const Task *oldest = nullptr;
    for (const auto &queue : unfinished_) {
        const Task &first = queue->pending.front();
        if (!oldest || first.order < oldest->order) oldest = &first;
    }
    return oldest ? *oldest->host_clock : *host_clock_;
}

}  // namespace aclsim
