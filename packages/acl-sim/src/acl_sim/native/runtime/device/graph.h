// A captured graph: tasks on lanes, one lane for each stream that took part, and the waits between.
#pragma once

#include <thread>

#include "runtime/device/ordering.h"
#include "runtime/device/share.h"

namespace aclsim {

// The kernels that an update can replace. Nothing else may come between them.
class TaskGroup {
public:
    using Kernels = std::vector<std::shared_ptr<Action>>;
    static size_t count(const Kernels &kernels);

    explicit TaskGroup(int device) : device(device) {}

    // One for each call of the capture, since each is a task of the graph.
    std::shared_ptr<Action> add(std::shared_ptr<Action> kernel);
    void replace(const Kernels &replacements);
    size_t kernel_count() const { return kernel_count_; }

    const int device;
    bool is_being_updated = false;

private:
    class Place;
    std::vector<std::shared_ptr<Place>> places_;
    size_t kernel_count_ = 0;
};

class Graph {
public:
    static constexpr size_t main_lane = 0;

    Graph(int device, int mode);

    size_t add_lane(const Queue &stream);
    void add_task(size_t lane, std::shared_ptr<Action> action);
    // Returns the record's number, for add_wait.
    size_t add_record(size_t lane);
    void add_wait(size_t lane, size_t record);
    // The empty tasks that precede a task group.
    void add_padding(size_t lane) { lanes_[lane].last_record.reset(); }
    // The capture still takes work, but no further stream, and its end will fail.
    void invalidate(const std::string &cause);
    void require_valid(int code) const;
    // Fails unless every other lane ends in a record that is waited for.
    void require_joined() const;

    // When the capture ends, its tasks move to the card.
    void take_memory();
    void replay(Queue &stream);
    std::vector<Position> replays_under_way() const;
    void release_lanes();
    void write_json(std::ostream &stream) const;

    const int device, mode;
    const uint32_t id;
    const std::thread::id capturing_thread = std::this_thread::get_id();
    bool is_capturing = true, spans_cards = false;
    void *handle = nullptr, *context = nullptr;
    std::vector<void *> task_groups;
    bool has_open_task_group = false;
    int task_group_error = ACL_SUCCESS;  // it comes back when a group is closed

private:
    struct Lane {
        std::shared_ptr<Queue> queue;
        std::optional<size_t> last_record = {};  // if that is its last task
    };
    struct Record {
        size_t lane;
        bool is_waited_for = false;
    };
    struct Node {
        enum class Kind { task, record, wait } kind;
        size_t lane;
        size_t record;
        std::shared_ptr<Action> action;
    };

    void issue_nodes();
    // In graph_faults.cpp.
    bool fault_takes(size_t lane, const std::shared_ptr<Action> &action);
    bool fault_drops(const Node &node) const;
    bool fault_forgets_graph() const;

    std::vector<Lane> lanes_;
    std::vector<Record> records_;
    std::vector<Node> nodes_;
    std::optional<std::string> invalidated_by_;
    std::optional<MemoryShare> memory_;
    uint64_t replays_ = 0;
    static inline uint32_t last_id_ = 0;
};

}  // namespace aclsim
