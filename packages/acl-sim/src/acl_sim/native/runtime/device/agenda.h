// The order in which demanded tasks run.
#pragma once

#include <queue>

#include "runtime/device/scheduler.h"

namespace aclsim {

// A queue that waits for another is looked at again only once that has got far enough, so the cost
// of a task does not grow with the number of streams.
class Scheduler::Agenda {
public:
    Agenda(Scheduler &scheduler, const Demand &demand, HostCode host_code);
    // Returns false if no demanded task is ready.
    bool run_next(Lock &lock);

private:
    struct Entry {
        uint64_t priority;
        Queue *queue;
        uint64_t demanded;
        bool operator<(const Entry &other) const { return priority < other.priority; }
    };

    using Awaited = std::pair<const Queue *, uint64_t>;  // a position
    struct AwaitedHash {
        size_t operator()(const Awaited &awaited) const noexcept {
            return reinterpret_cast<size_t>(awaited.first) + awaited.second;
        }
    };

    void start_afresh();
    void add(Queue &queue, uint64_t demanded);
    bool can_run(const Queue &queue) const;
    void set_aside(const Entry &entry);
    void reconsider_after(Queue &advanced);

    Scheduler &scheduler_;
    const Demand &demand_;
    const HostCode host_code_;
    std::priority_queue<Entry> candidates_;
    std::unordered_multimap<Awaited, Entry, AwaitedHash> behind_;
    std::vector<Entry> blocked_;  // on something else, such as a word or a peer
};

}  // namespace aclsim
