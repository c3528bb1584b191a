#include "runtime/device/graph.h"

#include "runtime/base/settings.h"
#include "runtime/device/memory.h"

namespace aclsim {
namespace {

uint32_t next_graph_id() {
    static uint32_t last = 0;
    return ++last;
}

}  // namespace

Graph::Graph(int device, int mode) : device(device), mode(mode), id(next_graph_id()) {
    if (planted(Fault::leak_memory, device)) memory().charge(device, 2 << 20);
}

size_t Graph::add_lane(const Queue &stream) {
    lanes_.push_back(
        {std::make_shared<Queue>(device, text("graph ", id, "'s copy of ", stream.name))});
    return lanes_.size() - 1;
}

void Graph::step(size_t lane) { lanes_[lane].seen.set(lane, ++lanes_[lane].steps); }

void Graph::add_task(size_t lane, std::shared_ptr<Action> action) {
    step(lane);
    if (settings().fault != Fault::none && fault_takes(lane, action)) return;
    nodes_.push_back({Node::Kind::task, lane, 0, std::move(action)});
}

size_t Graph::add_record(size_t lane) {
    nodes_.push_back({Node::Kind::record, lane, records_.size(), nullptr});
    records_.push_back({lane, lanes_[lane].seen});
    return records_.size() - 1;
}

void Graph::add_wait(size_t lane, size_t record) {
    step(lane);
    lanes_[lane].seen.join(records_[record].seen);
    nodes_.push_back({Node::Kind::wait, lane, record, nullptr});
}

void Graph::require_joined() const {
    for (size_t lane = 0; lane < lanes_.size(); ++lane) {
        require(
            lanes_[main_lane].seen[lane] == lanes_[lane].steps ||
                planted(Fault::accept_unjoined, device),
            ACL_ERROR_RT_STREAM_UNJOINED,
            "a stream that joined the capture has work that the first stream does not wait for");
    }
}

void Graph::replay(Queue &stream) {
    if (replays_++ > 0 && planted(Fault::replay_once, device)) return;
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
