// Streams as queues of tasks.
#pragma once

#include <deque>
#include <optional>

#include "runtime/base/entry.h"
#include "runtime/base/findings.h"
#include "runtime/job/process.h"
#include "runtime/shadow/shadow.h"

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

    // A graph issues one action many times. One that has state returns a fresh stand-in each time.
    virtual std::shared_ptr<Action> instance_for(Queue &) { return nullptr; }
    virtual bool is_ready() const { return true; }
    // May throw a Failure, which the card then reports.
    virtual void perform(Queue &queue, const Task &task, Lock &lock) = 0;
    // One that is not yet is performed again when it is next ready.
    virtual bool is_finished() const { return true; }
    // Called if it failed, or will never finish.
    virtual void abandon(const std::string &) {}

    // Work that must run first, if it has been issued.
    virtual std::optional<Position> prerequisite() const { return {}; }
    // The device word that it waits on, or sets.
    virtual const void *awaited_word() const { return nullptr; }
    virtual const void *written_word() const { return nullptr; }
    // The processes whose work it waits for at present.
    virtual Processes awaited_processes() const { return {}; }
    // What it is stopped at, for the report of a deadlock.
    virtual std::string describe_wait() const { return "wait"; }

    // A task that only orders others needs no tick of its own.
    virtual bool only_orders() const { return false; }
    virtual bool is_host_code() const { return false; }
    virtual bool is_collective() const { return false; }
    // How many kernels a card would launch for it: none, unless it is a kernel.
    virtual size_t kernel_count() const { return 0; }
};

struct Task {
    std::shared_ptr<Action> action;
    uint64_t order;
    std::shared_ptr<const Clock> host_clock;  // what the host had waited for when it issued this
    const char *replayed_on;
};

// The device side of a stream, or of one of a graph's streams.
struct Queue : std::enable_shared_from_this<Queue> {
    // It counts against the card's limits until it is closed.
    Queue(int device, bool takes_hardware_queue);
    Queue(const Queue &) = delete;

    int device;
    bool has_hardware_queue;
    size_t slot;
    // For reports. A graph's queue bears the name of the stream that it captured.
    const char *name;
    uint32_t graph = 0;
    const char *replayed_on = nullptr;

    std::deque<Task> pending;
    uint64_t issued = 0, finished = 0;
    size_t index_among_unfinished = 0;  // the scheduler's, while tasks are pending
    bool in_host_code = false;          // its first task is running, with the runtime unlocked
    Clock clock;
    std::shared_ptr<const Clock> last_host_clock;  // which `clock` has taken in

    Position end() { return {shared_from_this(), issued}; }
    Actor actor_of(const Task &task) const;
    void close();
};

}  // namespace aclsim
