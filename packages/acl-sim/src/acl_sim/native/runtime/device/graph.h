// A captured graph: tasks on lanes, one lane for each stream that took part, and the waits between.
#pragma once

#include <thread>

#include "runtime/device/ordering.h"

namespace aclsim {

// A task of a task group: an update can put another in its place.
class Replaceable : public Action {
public:
    explicit Replaceable(std::shared_ptr<Action> action) : current(std::move(action)) {}
    const char *name() const override { return current->name(); }
    const char *call_site() const override { return current->call_site(); }
    bool is_host_code() const override { return current->is_host_code(); }
    void perform(Queue &queue, const Task &task, Lock &lock) override {
        std::shared_ptr(current)->perform(queue, task, lock);
    }

    std::shared_ptr<Action> current;
};

struct TaskGroup {
    std::vector<std::shared_ptr<Replaceable>> tasks;
    bool is_being_updated = false;
};

class Graph {
public:
    enum class State { capturing, invalidated, finished };
    static constexpr size_t main_lane = 0;

    Graph(int device, int mode);

    size_t add_lane(const Queue &stream);
    void add_task(size_t lane, std::shared_ptr<Action> action);
    // Returns the record's number, for add_wait.
    size_t add_record(size_t lane);
    void add_wait(size_t lane, size_t record);
    // Fails unless the main lane comes after all work of all others.
    void require_joined() const;

    void replay(Queue &stream);
    std::vector<Position> replays_under_way() const;
    void release_lanes();
    void write_json(std::ostream &stream) const;

    const int device, mode;
    const uint32_t id;
    const std::thread::id capturing_thread = std::this_thread::get_id();
    State state = State::capturing;
    void *handle = nullptr;
    std::vector<void *> task_groups;

private:
    struct Lane {
        std::shared_ptr<Queue> queue;
        uint64_t steps = 0;  // tasks and waits; a record alone leaves nothing to join
        Clock seen = {};     // how many steps of each lane come before its end
    };
    struct Record {
        size_t lane;
        Clock seen;
    };
    struct Node {
        enum class Kind { task, record, wait } kind;
        size_t lane;
        size_t record;
        std::shared_ptr<Action> action;
    };

    void step(size_t lane);
    void issue_nodes();
    // In graph_faults.cpp.
    bool fault_takes(size_t lane, const std::shared_ptr<Action> &action);
    bool fault_drops(const Node &node) const;

    std::vector<Lane> lanes_;
    std::vector<Record> records_;
    std::vector<Node> nodes_;
    uint64_t replays_ = 0;
};

}  // namespace aclsim
