#include "runtime/device/scheduler.h"

#include "runtime/base/findings.h"
#include "runtime/base/settings.h"

namespace aclsim {
namespace {

// A real queue is finite too. Beyond this the oldest work runs, so memory stays flat.
constexpr uint64_t least_backlog_limit = 4096;
// torch_npu's allocator polls under its own lock, where taking the GIL could deadlock.
constexpr unsigned polls_before_host_code = 64;

bool all_reached(const std::vector<Position> &targets) {
    return std::all_of(targets.begin(), targets.end(),
                       [](auto &each) { return each.is_reached(); });
}

}  // namespace

bool Position::is_reached() const { return queue->finished >= count; }

Queue::Queue(int device, const std::string &role)
    : device(device), slot(scheduler().open_queue(device)), name("a stream") {
    if (settings().check) name = intern(role.empty() ? text("stream ", slot) : role);
}

Deadline deadline_after(int milliseconds) {
    if (milliseconds <= 0) return {};
    return std::chrono::steady_clock::now() + std::chrono::milliseconds(milliseconds);
}

Scheduler &scheduler() {
    static Scheduler &instance = *new Scheduler;
    return instance;
}

Scheduler::Scheduler() : backlog_limit_(least_backlog_limit), random_(settings().seed) {
    if (settings().check) host_clock_ = std::make_shared<Clock>();
}

size_t Scheduler::open_queue(int device) {
    if (open_queues_[device] >= settings().stream_limit) {
        fail(ACL_ERROR_RT_NO_STREAM_RESOURCE, "all ", settings().stream_limit, " streams of card ",
             device, " are in use; each graph holds one for each stream that it captured");
    }
    ++open_queues_[device];
    return free_slots_.empty() ? slots_++ : free_slots_.extract(free_slots_.begin()).value();
}

void Scheduler::close_queue(Queue &queue) {
    while (!queue.pending.empty() && !queue.in_host_code) finish_first(queue);
    --open_queues_[queue.device];
    free_slots_.insert(queue.slot);
}

void Scheduler::issue(Queue &queue, std::shared_ptr<Action> action) {
    if (queue.pending.empty()) unfinished_.insert(queue.shared_from_this());
    queue.pending.push_back({std::move(action), ++issued_, host_clock_});
    ++queue.issued, ++backlog_;
    notify();
}

void Scheduler::advance(Lock &lock) {
    if (settings().schedule == Schedule::eager) {
        try_to_reach(all_work(), lock);
    } else if (settings().schedule == Schedule::random && random_() % 4 == 0) {
        Demand everything;
        for (const auto &queue : unfinished_) everything[queue] = queue->issued;
        for (auto steps = random_() % 4; steps > 0; --steps) {
            if (const auto queue = choose(everything, false)) run_first(*queue, lock);
        }
    }
    if (backlog_ > backlog_limit_) relieve_backlog(lock);
}

void Scheduler::relieve_backlog(Lock &lock) {
    std::vector<Position> older_half;
    for (const auto &queue : unfinished_) {
        const auto is_old = [&](const Task &task) {
            return task.order + least_backlog_limit / 2 <= issued_;
        };
        const auto &pending = queue->pending;
        const auto old =
            std::partition_point(pending.begin(), pending.end(), is_old) - pending.begin();
        older_half.push_back({queue, queue->finished + old});
    }
    try_to_reach(older_half, lock);
    backlog_limit_ = std::max(least_backlog_limit, 2 * backlog_);  // what is left may be blocked
}

std::vector<Position> Scheduler::all_work(std::optional<int> device) const {
    std::vector<Position> ends;
    for (const auto &queue : unfinished_) {
        if (!device || queue->device == *device) ends.push_back(queue->end());
    }
    return ends;
}

// Adds the target, and all that it depends on. Says whether that was anything new.
bool Scheduler::extend(Demand &demand, Position target) {
    bool grew = false;
    for (std::vector<Position> wanted{std::move(target)}; !wanted.empty();) {
        const auto [queue, count] = wanted.back();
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
        const auto demanded = demand.find(queue);
        uint64_t count = std::max(queue->finished, demanded == demand.end() ? 0 : demanded->second);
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

std::shared_ptr<Queue> Scheduler::choose(const Demand &demand, bool with_host_code) {
    const std::shared_ptr<Queue> *chosen = nullptr;
    uint64_t best = 0;
    for (const auto &[queue, count] : demand) {
        if (queue->finished >= count || queue->in_host_code) continue;
        const Task &task = queue->pending.front();
        if (!task.action->is_ready() || (task.action->is_host_code() && !with_host_code)) continue;
        const uint64_t priority = settings().schedule == Schedule::lazy    ? task.order
                                  : settings().schedule == Schedule::eager ? ~task.order
                                                                           : random_();
        if (!chosen || priority > best) chosen = &queue, best = priority;
    }
    return chosen ? *chosen : nullptr;
}

void Scheduler::run_first(Queue &queue, Lock &lock) {
    const Task &task = queue.pending.front();
    if (settings().check) {
        queue.clock.join(*task.host_clock);
        queue.clock.set(queue.slot, ++ticks_);
    }
    queue.in_host_code = task.action->is_host_code();
    try {
        task.action->perform(queue, task, lock);
    } catch (const Failure &failure) {
        const std::string call = describe_call(task.action->name(), task.action->call_site());
        failures_.try_emplace(queue.device,
                              Failure{ACL_ERROR_RT_VECTOR_CORE_EXCEPTION,
                                      text(call, " failed on the card: ", failure.message)});
    }
    queue.in_host_code = false;
    finish_first(queue);
}

void Scheduler::finish_first(Queue &queue) {
    queue.pending.pop_front();
    ++queue.finished, --backlog_;
    if (queue.pending.empty()) unfinished_.erase(queue.shared_from_this());
    notify();
}

void Scheduler::try_to_reach(const std::vector<Position> &targets, Lock &lock,
                             bool with_host_code) {
    Demand demand;
    for (const Position &target : targets) extend(demand, target);
    do {
        while (const auto queue = choose(demand, with_host_code)) run_first(*queue, lock);
    } while (!all_reached(targets) && demand_writers(demand));
}

bool Scheduler::wait_for(const std::vector<Position> &targets, Lock &lock, Deadline deadline) {
    for (try_to_reach(targets, lock); !all_reached(targets); try_to_reach(targets, lock)) {
        // Only another thread can help now: by finishing host code, or by issuing something.
        const auto patience = deadline_after(1 + 1000 * settings().patience);
        const auto has_changed = [this, seen = changes_] { return changes_ != seen; };
        if (changed_.wait_until(lock, std::min(*patience, deadline.value_or(*patience)),
                                has_changed)) {
            continue;
        }
        if (deadline && *deadline <= *patience) return false;
        if (settings().check && host_code_running_ == host_code_depth_) give_up(targets);
    }
    return true;
}

void Scheduler::give_up(const std::vector<Position> &targets) {
    Demand demand;
    for (const Position &target : targets) extend(demand, target);
    std::string blocked;
    for (const auto &[queue, count] : demand) {
        const Action &action = *queue->pending.front().action;
        if (action.prerequisite()) continue;  // only behind one of the others
        blocked += text("\n  ", queue->name, " is stopped at ",
                        describe_call(action.name(), action.call_site()));
        // Drop it, or the synchronisation at exit would be stuck too.
        if (!queue->in_host_code) finish_first(*queue);
    }
    const std::string details =
        text("a wait can never end: no issued work can release it, and no thread issued any for ",
             settings().patience, " s", blocked,
             "\n  to mend it: record the external event once for each wait, before synchronising");
    report_finding("deadlock", blocked, details);
    fail(ACL_ERROR_RT_STREAM_SYNC_TIMEOUT, details);
}

bool Scheduler::poll(const Position &target, unsigned &polls, Lock &lock) {
    if (!target.is_reached() && ++polls > 1) {
        try_to_reach({target}, lock, polls > polls_before_host_code);
    }
    return target.is_reached();
}

void Scheduler::raise_failure(int device) {
    if (auto failed = failures_.extract(device)) throw failed.mapped();
}

void Scheduler::host_has_seen(const Clock &clock) {
    if (!settings().check) return;
    auto later = std::make_shared<Clock>(*host_clock_);
    later->join(clock);
    host_clock_ = std::move(later);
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
