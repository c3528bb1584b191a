// Streams as queues, and the choice of what runs when.
//
// No thread of ours runs tasks: whoever waits runs those that the wait depends on. Among the ready
// ones the lazy schedule takes the latest issued, which reverses every order that is not enforced.
#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <map>
#include <optional>
#include <random>
#include <set>

#include "runtime/base/entry.h"
#include "runtime/shadow/clock.h"

namespace aclsim {

struct Queue;
struct Task;

// A point in a queue, reached once everything before it has run.
struct Position {
    std::shared_ptr<Queue> queue;
    uint64_t count;
    bool is_reached() const;
};

class Action {
public:
    virtual ~Action() = default;
    virtual const char *name() const = 0;
    virtual const char *call_site() const { return nullptr; }
    // May throw a Failure, which the next synchronisation of the card reports.
    virtual void perform(Queue &queue, const Task &task, Lock &lock) = 0;
    virtual bool is_ready() const { return true; }
    // Work that must run first, if it has been issued.
    virtual std::optional<Position> prerequisite() const { return {}; }
    // The device word that it waits on, or sets.
    virtual const void *awaited_word() const { return nullptr; }
    virtual const void *written_word() const { return nullptr; }
    virtual bool is_host_code() const { return false; }
};

struct Task {
    std::shared_ptr<Action> action;
    uint64_t order;
    std::shared_ptr<const Clock> host_clock;  // what the host had waited for when it issued this
};

// The device side of a stream, or of one of a graph's streams. It counts against the card's limit.
struct Queue : std::enable_shared_from_this<Queue> {
    Queue(int device, const std::string &role);
    Queue(const Queue &) = delete;

    int device;
    size_t slot;
    const char *name;
    std::deque<Task> pending;
    uint64_t issued = 0, finished = 0;
    bool in_host_code = false;  // its first task is running, with the runtime unlocked
    Clock clock;

    Position end() { return {shared_from_this(), issued}; }
};

using Deadline = std::optional<std::chrono::steady_clock::time_point>;
Deadline deadline_after(int milliseconds);  // none if that is not positive

class Scheduler {
public:
    Scheduler();

    void issue(Queue &queue, std::shared_ptr<Action> action);
    // Lets the schedule run work of its own accord. Calls that issue tasks end with it.
    void advance(Lock &lock);
    // Runs what the targets need. Returns false at the deadline.
    bool wait_for(const std::vector<Position> &targets, Lock &lock, Deadline deadline = {});
    // Runs what the targets need, as far as that is possible without waiting.
    void try_to_reach(const std::vector<Position> &targets, Lock &lock, bool with_host_code = true);
    // Says no at first, but work that is polled for long enough does get done.
    bool poll(const Position &target, unsigned &polls, Lock &lock);
    std::vector<Position> all_work(std::optional<int> device = {}) const;
    // Throws the first failure of a task on the card, once.
    void raise_failure(int device);

    size_t open_queue(int device);
    // Drops what the queue has not run, and gives its place back to the card.
    void close_queue(Queue &queue);

    // Runs host code with the runtime unlocked.
    template <typename Code>
    void unlocked(Lock &lock, Code &&code) {
        ++host_code_running_, ++host_code_depth_, ++host_code_calls_;
        lock.unlock();
        code();
        lock.lock();
        --host_code_running_, --host_code_depth_;
    }
    void notify() { ++changes_, changed_.notify_all(); }

    void host_has_seen(const Clock &clock);
    const Clock &tick_host();
    const Clock &settled_clock() const;
    uint64_t issued() const { return issued_; }
    uint64_t host_code_calls() const { return host_code_calls_; }

private:
    struct BySlot {
        bool operator()(const std::shared_ptr<Queue> &a, const std::shared_ptr<Queue> &b) const {
            return std::pair(a->slot, a.get()) < std::pair(b->slot, b.get());
        }
    };
    using Demand = std::map<std::shared_ptr<Queue>, uint64_t, BySlot>;

    static bool extend(Demand &demand, Position target);
    bool demand_writers(Demand &demand) const;
    std::shared_ptr<Queue> choose(const Demand &demand, bool with_host_code);
    void run_first(Queue &queue, Lock &lock);
    void finish_first(Queue &queue);
    void relieve_backlog(Lock &lock);
    [[noreturn]] void give_up(const std::vector<Position> &targets);

    std::set<std::shared_ptr<Queue>, BySlot> unfinished_;
    std::map<int, Failure> failures_;
    std::map<int, int> open_queues_;
    std::set<size_t> free_slots_;
    size_t slots_ = host_slot + 1;
    uint64_t issued_ = 0, backlog_ = 0, backlog_limit_, changes_ = 0, ticks_ = 0;
    uint64_t host_code_calls_ = 0;
    int host_code_running_ = 0;
    static inline thread_local int host_code_depth_ = 0;
    std::shared_ptr<const Clock> host_clock_;
    std::mt19937_64 random_;
    std::condition_variable changed_;
};

Scheduler &scheduler();

}  // namespace aclsim
