// The scheduler's waits, and its progress thread.
#include <pthread.h>

#include <csignal>
#include <thread>
#include <utility>

#include "runtime/base/interrupt.h"
#include "runtime/base/python.h"
#include "runtime/base/settings.h"
#include "runtime/device/agenda.h"
#include "runtime/job/deadlock.h"

namespace aclsim {
namespace {

using namespace std::chrono_literals;
using Time = std::chrono::steady_clock;

// A stream holds this many tasks, and the host blocks on the next.
constexpr uint64_t queue_depth = 2048;
// Beyond this, over all streams and replays, the oldest work runs, so that memory stays flat.
constexpr uint64_t least_backlog_limit = 4096;
// Allocators poll all the time. Python kernels should not run beside the program for that alone.
constexpr unsigned polls_before_host_code = 64;
// A peer that is about to do its part is not worth a sleep, or a thread of its own.
constexpr auto spin_time = 300us;
constexpr auto longest_sleep = 20ms;
// A program that handles Ctrl-C itself should not lose a wait that was about to end.
constexpr auto grace_after_interrupt = 500ms;

thread_local bool is_progress_thread = false;

bool all_reached(const std::vector<Position> &targets) {
    return std::all_of(targets.begin(), targets.end(),
                       [](auto &each) { return each.is_reached(); });
}

// The demanded queues that are stopped at a task of their own, and not behind another queue.
std::vector<std::shared_ptr<Queue>> stopped_queues(const Demand &demand) {
    std::vector<std::shared_ptr<Queue>> stopped;
    for (const auto &[queue, count] : demand) {
        if (queue->finished < count && !queue->pending.front().action->prerequisite()) {
            stopped.push_back(queue);
        }
    }
    return stopped;
}

bool is_stopped_at_host_code(const Demand &demand) {
    const auto stopped = stopped_queues(demand);
    return std::any_of(stopped.begin(), stopped.end(),
                       [](auto &queue) { return queue->pending.front().action->is_host_code(); });
}

Processes awaited_processes(const Demand &demand) {
    std::set<std::shared_ptr<Process>> awaited;
    for (const auto &queue : stopped_queues(demand)) {
        const Processes more = queue->pending.front().action->awaited_processes();
        awaited.insert(more.begin(), more.end());
    }
    return {awaited.begin(), awaited.end()};
}

}  // namespace

// One thread's wait. While it lasts, that thread also runs what is wanted in the background.
class Scheduler::Wait {
public:
    Wait(Scheduler &scheduler, Lock &lock, const std::vector<Position> &targets)
        : scheduler_(scheduler), lock_(lock), self_(Process::self()) {
        for (const Position &target : targets) extend(demand_, target);
        ++self_->presence.waiters;
    }
    Wait(const Wait &) = delete;
    ~Wait() {
        --self_->presence.waiters;
        if (has_published_stall_) withdraw_stall();
    }

    void run(HostCode host_code) {
        const uint32_t changes = self_->presence.changes.rings();
        if (changes != changes_seen_) last_change_ = Time::now();
        changes_seen_ = changes;
        for (Position &wanted : scheduler_.wanted_in_background()) extend(demand_, wanted);
        scheduler_.run_demanded(demand_, lock_, host_code);
    }

    // Until something changes, but never for long: peers may die, and say nothing.
    void sleep() {
        const Processes awaited = awaited_processes(demand_);
        const auto idle = Time::now() - last_change_;
        const bool spins = !awaited.empty() && idle < spin_time;
        const bool gil_is_wanted = scheduler_.host_code_running_ > host_code_depth_;
        Bell &changes = self_->presence.changes;
        lock_.unlock();
        {
            std::optional<WithoutGil> without_gil;
            if (gil_is_wanted) without_gil.emplace();
            if (spins) {
                while (changes.rings() == changes_seen_ && Time::now() < last_change_ + spin_time) {
                    std::this_thread::yield();
                }
            } else {
                for (const auto &process : awaited) process->summon();
                const auto pause = std::clamp<Time::duration>(idle, spin_time, longest_sleep);
                changes.sleep(changes_seen_, std::chrono::ceil<std::chrono::microseconds>(pause));
            }
        }
        lock_.lock();
    }

    void end_if_interrupted() {
        if (Time::now() - start_ < longest_sleep) return;
        if (!interrupt_) interrupt_.emplace();
        if (!interrupted_at_ && interrupt_->has_fired()) interrupted_at_ = Time::now();
        if (interrupted_at_ && Time::now() - *interrupted_at_ > grace_after_interrupt) {
            give_up("the wait was interrupted");
        }
    }

    void end_if_deadlocked() {
        const std::chrono::duration<double> patience(settings().patience);
        if (!settings().check || Time::now() - last_change_ < patience) return;
        if (self_->presence.changes.rings() != changes_seen_) return;
        if (scheduler_.host_code_running_ > host_code_depth_) return;
        const Processes awaited = awaited_processes(demand_);
        publish_stall(awaited, stopped_parties());
        has_published_stall_ = true;
        const auto parties = find_deadlock();
        if (!parties) return;
        const std::string summary = text(
            "a wait can never end: no issued work can release it, and no thread issued any for ",
            settings().patience, " s");
        report({"deadlock", summary, *parties,
                awaited.empty()
                    ? "record the external event once for each wait, before synchronising"
                    : "issue the collectives in the same order on every rank, and pair sends with "
                      "receives in batch_isend_irecv"});
        std::string stopped;
        for (const Party &party : *parties) {
            stopped +=
                text("\n  ", party.action, " by ", describe_call(party.call, party.call_site));
        }
        // What follows a dropped wait would only compute rubbish.
        for (const auto &queue : stopped_queues(demand_)) {
            if (!scheduler_.stopping_cards_.count(queue->device)) continue;
            scheduler_.failures_.try_emplace(
                queue->device, Failure{ACL_ERROR_RT_STREAM_SYNC_TIMEOUT, summary + stopped});
        }
        give_up(summary + stopped);
    }

    const Demand &demand() const { return demand_; }

private:
    std::vector<Party> stopped_parties() const {
        std::vector<Party> parties;
        for (const auto &queue : stopped_queues(demand_)) {
            const Task &task = queue->pending.front();
            parties.push_back(queue->actor_of(task).as_party(task.action->describe_wait()));
        }
        return parties;
    }

    // Drops the stopped tasks, or the synchronisation at exit would be stuck too.
    [[noreturn]] void give_up(const std::string &reason) {
        for (const auto &queue : stopped_queues(demand_)) {
            if (!queue->in_host_code) scheduler_.abandon_first(*queue, reason);
        }
        fail(ACL_ERROR_RT_STREAM_SYNC_TIMEOUT, reason);
    }

    Scheduler &scheduler_;
    Lock &lock_;
    const std::shared_ptr<Process> self_;
    Demand demand_;
    uint32_t changes_seen_ = 0;
    const Time::time_point start_ = Time::now();
    Time::time_point last_change_ = start_;
    std::optional<InterruptWatch> interrupt_;
    std::optional<Time::time_point> interrupted_at_;
    bool has_published_stall_ = false;
};

bool Scheduler::wait(const std::vector<Position> &targets, const Condition &is_over,
                     HostCode host_code, Lock &lock, Deadline deadline) {
    Wait wait(*this, lock, targets);
    while (!is_over(wait.demand())) {
        wait.run(host_code);
        if (is_over(wait.demand())) break;
        if (deadline && Time::now() >= *deadline) return false;
        // The progress thread has no caller to tell, and only a wait for work can be judged stuck.
        if (!is_progress_thread) wait.end_if_interrupted();
        if (!targets.empty()) wait.end_if_deadlocked();
        wait.sleep();
    }
    return true;
}

bool Scheduler::wait_for(const std::vector<Position> &targets, Lock &lock, Deadline deadline) {
    const auto is_over = [&](const Demand &) { return all_reached(targets); };
    return all_reached(targets) || wait(targets, is_over, HostCode::run, lock, deadline);
}

bool Scheduler::wait_until(const std::function<bool()> &is_done, Lock &lock, Deadline deadline) {
    return wait({}, [&](const Demand &) { return is_done(); }, HostCode::run, lock, deadline);
}

bool Scheduler::poll(const Position &target, unsigned &polls, Lock &lock) {
    if (target.is_reached()) return true;
    if (++polls == 1) return false;
    Demand demand;
    extend(demand, target);
    run_demanded(demand, lock, HostCode::leave);
    for (const auto &process : awaited_processes(demand)) process->summon();
    if (polls > polls_before_host_code) run_or_delegate({target}, lock, HostCode::leave);
    return target.is_reached();
}

void Scheduler::advance(Queue &queue, Lock &lock, HostCode host_code) {
    if (settings().schedule == Schedule::eager) {
        run_or_delegate(all_work(), lock, host_code);
    } else if (settings().schedule == Schedule::random && random_() % 4 == 0) {
        Demand everything;
        for (const auto &each : unfinished_) everything[each] = each->issued;
        Agenda agenda(*this, everything, HostCode::leave);
        for (auto steps = random_() % 4; steps > 0; --steps) agenda.run_next(lock);
    }
    if (queue.pending.size() > queue_depth) make_room(queue, lock, host_code);
    if (backlog_ > std::max(backlog_limit_, least_backlog_limit)) {
        relieve_backlog(lock, host_code);
    }
}

void Scheduler::make_room(Queue &queue, Lock &lock, HostCode host_code) {
    const Position room{queue.shared_from_this(), queue.issued - queue_depth};
    const bool is_delegated = delegated_.count_of(queue) >= room.count;
    if (is_delegated && host_code == HostCode::leave) return;
    run_or_delegate({{room.queue, room.count + queue_depth / 4}}, lock, host_code);
    if (room.is_reached()) return;
    const auto is_over = [&](const Demand &demand) {
        return room.is_reached() ||
               (host_code == HostCode::leave && is_stopped_at_host_code(demand));
    };
    wait({room}, is_over, host_code, lock);
    // The holder of the GIL may be waiting for this thread, so the queue has to stretch.
    if (!room.is_reached()) run_or_delegate({queue.end()}, lock, HostCode::leave);
}

void Scheduler::relieve_backlog(Lock &lock, HostCode host_code) {
    std::vector<Position> older_half;
    for (const auto &queue : unfinished_) {
        const auto is_old = [&](const Task &task) {
            return task.order + least_backlog_limit / 2 <= issued_;
        };
        const auto &pending = queue->pending;
        const auto old =
            std::partition_point(pending.begin(), pending.end(), is_old) - pending.begin();
        if (old > 0) older_half.push_back({queue, queue->finished + old});
    }
    run_or_delegate(older_half, lock, host_code);
    backlog_limit_ = 2 * backlog_;  // what is left may be blocked
}

void Scheduler::run_or_delegate(const std::vector<Position> &targets, Lock &lock,
                                HostCode host_code) {
    Demand demand;
    for (const Position &target : targets) extend(demand, target);
    run_demanded(demand, lock, host_code);
    if (!is_stopped_at_host_code(demand) && awaited_processes(demand).empty()) return;
    for (const Position &target : targets) {
        uint64_t &count = delegated_[target.queue];
        count = std::max(count, target.count);
    }
    start_progress_thread();
    Process::self()->presence.summons.ring();
}

void Scheduler::share_with_peers(const std::shared_ptr<SharedWithPeers> &shared) {
    shared_with_peers_.push_back(shared);
    start_progress_thread();
}

std::vector<Position> Scheduler::wanted_in_background() {
    std::vector<Position> wanted;
    for (const Position &target : std::exchange(delegated_, {})) {
        if (target.is_reached()) continue;
        delegated_[target.queue] = target.count;
        wanted.push_back(target);
    }
    for (auto next = shared_with_peers_.begin(); next != shared_with_peers_.end();) {
        const auto shared = next->lock();
        next = shared ? std::next(next) : shared_with_peers_.erase(next);
        if (!shared) continue;
        if (auto needed = shared->needed_by_peers()) wanted.push_back(std::move(*needed));
    }
    return wanted;
}

void Scheduler::start_progress_thread() {
    if (has_progress_thread_) return;
    has_progress_thread_ = true;
    // A child of a fork has no such thread, and must not inherit the lock from it.
    [[maybe_unused]] static const int survives_forks =
        pthread_atfork([] { runtime_mutex().lock(); }, [] { runtime_mutex().unlock(); },
                       [] {
                           scheduler().has_progress_thread_ = false;
                           runtime_mutex().unlock();
                       });
    // Kernels must not run while their libraries are being taken down.
    [[maybe_unused]] static const int stops_at_exit = std::atexit([] {
        if (RuntimeMutex::is_held_by_this_thread()) return;
        const Lock lock(runtime_mutex());
        scheduler().is_exiting_ = true;
    });
    std::thread([this] { make_progress(); }).detach();
}

void Scheduler::make_progress() {
    pthread_setname_np(pthread_self(), "acl-sim");
    is_progress_thread = true;
    sigset_t interrupts;
    sigemptyset(&interrupts);
    sigaddset(&interrupts, SIGINT);
    pthread_sigmask(SIG_BLOCK, &interrupts, nullptr);
    Lock lock(runtime_mutex());
    Bell &summons = Process::self()->presence.summons;
    while (!is_exiting_) {
        const uint32_t seen = summons.rings();
        if (wanted_in_background().empty()) {
            lock.unlock();
            summons.sleep(seen, 1h);
            lock.lock();
            continue;
        }
        wait_until([&] { return is_exiting_ || wanted_in_background().empty(); }, lock, {});
    }
}

}  // namespace aclsim
