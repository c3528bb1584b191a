#include "runtime/device/graph.h"

#include "runtime/base/settings.h"
#include "runtime/device/memory.h"

namespace aclsim {

// An update may share the kernels out among calls differently, so a place can hold several.
class TaskGroup::Place : public Action {
public:
    explicit Place(std::shared_ptr<Action> kernel) : kernels{std::move(kernel)} {}

    const char *name() const override { return kernels.empty() ? "" : kernels[0]->name(); }
    const char *call_site() const override {
        return kernels.empty() ? nullptr : kernels[0]->call_site();
    }
    bool is_host_code() const override {
        return std::any_of(kernels.begin(), kernels.end(),
                           [](auto &kernel) { return kernel->is_host_code(); });
    }
    void perform(Queue &queue, const Task &task, Lock &lock) override {
        for (const auto &kernel : Kernels(kernels)) kernel->perform(queue, task, lock);
    }

    Kernels kernels;
};

size_t TaskGroup::count(const Kernels &kernels) {
    size_t total = 0;
    for (const auto &kernel : kernels) total += kernel->kernel_count();
    return total;
}

std::shared_ptr<Action> TaskGroup::add(std::shared_ptr<Action> kernel) {
    kernel_count_ += kernel->kernel_count();
    return places_.emplace_back(std::make_shared<Place>(std::move(kernel)));
}

void TaskGroup::replace(const Kernels &replacements) {
    for (const auto &place : places_) place->kernels.clear();
    for (size_t index = 0; index < replacements.size(); ++index) {
        places_[std::min(index, places_.size() - 1)]->kernels.push_back(replacements[index]);
    }
}

Graph::Graph(int device, int mode) : device(device), mode(mode), id(++last_id_) {
    if (planted(Fault::leak_memory, device)) memory().charge(device, 2 << 20);
}

size_t Graph::add_lane(const Queue &stream) {
    const auto queue = std::make_shared<Queue>(device, !settings().features.software_queues);
    queue->name = stream.name;
    queue->graph = id;
    lanes_.push_back({queue});
    return lanes_.size() - 1;
}

void Graph::add_task(size_t lane, std::shared_ptr<Action> action) {
    lanes_[lane].last_record.reset();
    if (settings().fault != Fault::none && fault_takes(lane, action)) return;
    nodes_.push_back({Node::Kind::task, lane, 0, std::move(action)});
}

size_t Graph::add_record(size_t lane) {
    lanes_[lane].last_record = records_.size();
    nodes_.push_back({Node::Kind::record, lane, records_.size(), nullptr});
    records_.push_back({lane});
    return records_.size() - 1;
}

void Graph::add_wait(size_t lane, size_t record) {
    lanes_[lane].last_record.reset();
    records_[record].is_waited_for = true;
    nodes_.push_back({Node::Kind::wait, lane, record, nullptr});
}

void Graph::invalidate(const std::string &cause) {
    if (!invalidated_by_) invalidated_by_ = cause;
}

void Graph::require_valid(int code) const {
    if (invalidated_by_) fail(code, "an earlier error invalidated the capture: ", *invalidated_by_);
}

// A waiter's own last record comes later still, so the chain must end on the main lane.
void Graph::require_joined() const {
    if (planted(Fault::accept_unjoined, device)) return;
    for (size_t lane = main_lane + 1; lane < lanes_.size(); ++lane) {
        const auto record = lanes_[lane].last_record;
        require(
            record.has_value(), ACL_ERROR_RT_STREAM_UNJOINED,
            "a stream that joined the capture has work that the first stream does not wait for");
        require(records_[*record].is_waited_for, ACL_ERROR_RT_STREAM_UNJOINED,
                "a stream that joined the capture ends in an event record that nothing waits for");
    }
}

// As in the runtime's sq_addr_memory_pool.cc: a stream's tasks lie in a block of a power of two.
void Graph::take_memory() {
    constexpr uint64_t task_bytes = 64, least_block_bytes = 32 << 10;
    std::vector<uint64_t> tasks(lanes_.size());
    for (const Node &node : nodes_) {
        tasks[node.lane] += node.action ? std::max<size_t>(node.action->kernel_count(), 1) : 1;
    }
    uint64_t bytes = 0;
    for (const uint64_t count : tasks) {
        uint64_t block = least_block_bytes;
        while (block < count * task_bytes) block *= 2;
        bytes += block;
    }
    memory_.emplace(Resource::graph_memory, device, bytes);
}

void Graph::replay(Queue &stream) {
    if (replays_++ > 0 && planted(Fault::replay_once, device)) return;
    if (fault_forgets_graph()) return;
    for (const Lane &lane : lanes_) lane.queue->replayed_on = stream.name;
    // Every other lane starts with a wait on the main one, and ends before it does.
    Queue &main = *lanes_[main_lane].queue;
    if (!planted(Fault::replay_starts_early, device)) issue_wait(main, issue_mark(stream));
    issue_nodes();
    if (planted(Fault::replay_twice, device)) issue_nodes();
    if (!planted(Fault::replay_not_awaited, device)) issue_wait(stream, issue_mark(main));
}

void Graph::issue_nodes() {
    std::vector<std::shared_ptr<Mark>> marks(records_.size());
    for (const Node &node : nodes_) {
        if (settings().fault != Fault::none && fault_drops(node)) continue;
        Queue &queue = *lanes_[node.lane].queue;
        switch (node.kind) {
            case Node::Kind::task: scheduler().issue(queue, node.action); break;
            case Node::Kind::record: marks[node.record] = issue_mark(queue); break;
            case Node::Kind::wait: issue_wait(queue, marks[node.record]); break;
        }
    }
}

std::vector<Position> Graph::replays_under_way() const {
    std::vector<Position> ends;
    for (const Lane &lane : lanes_) ends.push_back(lane.queue->end());
    return ends;
}

void Graph::release_lanes() {
    for (const Lane &lane : lanes_) {
        if (!planted(Fault::leak_streams, device)) scheduler().close_queue(*lane.queue);
    }
    lanes_.clear();
    nodes_.clear();
    memory_.reset();
}

// Chrome's trace format, which CANN's own dump uses too.
void Graph::write_json(std::ostream &stream) const {
    stream << "[";
    for (size_t index = 0; index < nodes_.size(); ++index) {
        const Node &node = nodes_[index];
        const std::string name = node.kind == Node::Kind::task ? node.action->name()
                                 : node.kind == Node::Kind::record
                                     ? text("EVENT_RECORD_", node.record)
                                     : text("EVENT_WAIT_", node.record);
        stream << (index ? ",\n" : "\n") << R"({"ph": "X", "dur": 9, "ts": )" << 10 * index
               << R"(, "pid": "graph )" << id << R"(", "tid": "stream )" << node.lane
               << R"(", "name": ")" << name << R"("})";
    }
    stream << "\n]\n";
}

}  // namespace aclsim
