// The choice of what runs when.
//
// Work runs only on demand: a wait or a poll of the host, a full queue, or a peer's need. Among the
// demanded tasks that are ready, the lazy schedule takes the latest issued, which reverses every
// order that is not enforced. A thread that waits runs what it demands. What no thread may wait
// for is left to the progress thread, which holds no lock of the program's and so can take the GIL.
#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <random>
#include <set>

#include "runtime/device/demand.h"

namespace aclsim {

using Deadline = std::optional<std::chrono::steady_clock::time_point>;
Deadline deadline_after(int milliseconds);  // none if that is not positive

// Whether a thread runs the callbacks and Python kernels that it comes upon. One that the holder of
// the GIL may be waiting for must leave them.
enum class HostCode { run, leave };

// Something through which other processes can need work of this one.
class SharedWithPeers {
public:
    virtual ~SharedWithPeers() = default;
    virtual std::optional<Position> needed_by_peers() = 0;
};

class Scheduler {
public:
    Scheduler();

    // In scheduler.cpp.
    void issue(Queue &queue, std::shared_ptr<Action> action);
    // Runs what the targets need, as far as that is possible without waiting.
    void try_to_reach(const std::vector<Position> &targets, Lock &lock, HostCode host_code);
    std::vector<Position> all_work(std::optional<int> device = {}) const;
    // Drops what the queue has not run, and gives its place back to the card.
    void close_queue(Queue &queue);
    void close_when_idle(Queue &queue);

    // After a task fails, a card either goes on and reports that once, or takes no more work.
    void stop_on_failure(int device) { stopping_cards_.insert(device); }
    void raise_failure(int device);
    void require_not_stopped(int device) const;
    void reset_card(int device) { failures_.erase(device); }

    // Runs host code with the runtime unlocked.
    template <typename Code>
    void unlocked(Lock &lock, Code &&code) {
        ++host_code_running_;
        ++host_code_depth_;
        ++host_code_calls_;
        notify();  // a waiter may have to give up the GIL
        lock.unlock();
        code();
        lock.lock();
        --host_code_running_;
        --host_code_depth_;
    }
    void notify() const;

    void host_has_seen(const Clock &clock);
    const Clock &host_clock() const { return *host_clock_; }
    const Clock &tick_host();
    const Clock &settled_clock() const;
    uint64_t issued() const { return issued_; }
    uint64_t host_code_calls() const { return host_code_calls_; }

    // In waiting.cpp.
    // Calls that issue tasks end with this. It blocks while the queue is full.
    void advance(Queue &queue, Lock &lock, HostCode host_code = HostCode::leave);
    // Runs what the targets need. Returns false at the deadline.
    bool wait_for(const std::vector<Position> &targets, Lock &lock, Deadline deadline = {});
    // Waits for something that other processes bring about, and serves them meanwhile.
    bool wait_until(const std::function<bool()> &is_done, Lock &lock, Deadline deadline);
    // Says no at first, but work that is polled for long enough does get done.
    bool poll(const Position &target, unsigned &polls, Lock &lock);
    void share_with_peers(const std::shared_ptr<SharedWithPeers> &shared);

private:
    class Agenda;
    class Wait;
    using Condition = std::function<bool(const Demand &)>;

    static bool extend(Demand &demand, Position target);
    bool demand_writers(Demand &demand) const;
    void run_demanded(Demand &demand, Lock &lock, HostCode host_code);
    void run_first(Queue &queue, Lock &lock);
    void mark_idle(Queue &queue);
    void finish_first(Queue &queue);
    void abandon_first(Queue &queue, const std::string &reason);
    bool is_stopped(int device) const;
    // It grows when any queue may have changed: the runtime was unlocked, or a task failed.
    uint64_t upsets() const { return host_code_calls_ + failed_tasks_; }

    // Every wait is this loop. It returns false at the deadline.
    bool wait(const std::vector<Position> &targets, const Condition &is_over, HostCode host_code,
              Lock &lock, Deadline deadline = {});
    void make_room(Queue &queue, Lock &lock, HostCode host_code);
    void relieve_backlog(Lock &lock, HostCode host_code);
    // Leaves to the progress thread what this thread cannot run.
    void run_or_delegate(const std::vector<Position> &targets, Lock &lock, HostCode host_code);
    std::vector<Position> wanted_in_background();
    void start_progress_thread();
    void make_progress();

    std::vector<std::shared_ptr<Queue>> unfinished_;
    std::map<int, Failure> failures_;
    std::set<int> stopping_cards_;
    uint64_t issued_ = 0, backlog_ = 0, backlog_limit_ = 0, ticks_ = 0;
    uint64_t host_code_calls_ = 0, failed_tasks_ = 0;
    int host_code_running_ = 0;
    static inline thread_local int host_code_depth_ = 0;
    std::shared_ptr<const Clock> host_clock_;
    std::mt19937_64 random_;

    Demand delegated_;
    std::vector<std::weak_ptr<SharedWithPeers>> shared_with_peers_;
    bool has_progress_thread_ = false, is_exiting_ = false;
};

Scheduler &scheduler();

}  // namespace aclsim
