// The planted faults that change what a graph holds.
#include "runtime/base/settings.h"
#include "runtime/device/graph.h"
#include "runtime/device/work.h"

namespace aclsim {

// Called as a task is captured. Returns true if the graph is not to store it.
bool Graph::fault_takes(size_t lane, const std::shared_ptr<Action> &action) {
    const auto work = std::dynamic_pointer_cast<Work>(action);
    if (!work) return action->is_host_code() && planted(Fault::lost_captured_callback, device);
    if (planted(Fault::frozen_inputs, device)) {
        for (Access &access : work->accesses) {
            const auto writes_it = [&](const Node &node) {
                const auto earlier = std::dynamic_pointer_cast<Work>(node.action);
                return earlier &&
                       std::any_of(earlier->accesses.begin(), earlier->accesses.end(),
                                   [&](auto &other) {
                                       return other.mode == ACLSIM_WRITE &&
                                              other.footprint.shared_byte(access.footprint);
                                   });
            };
            if (access.mode == ACLSIM_READ &&
                std::none_of(nodes_.begin(), nodes_.end(), writes_it)) {
                Work::freeze(access);
            }
        }
    }
    if (work->is_collective()) return planted(Fault::hccl_lost_in_graph, device);
    const auto is_large_result = [](const Access &access) {
        return access.mode == ACLSIM_WRITE && access.footprint.span() >= 32 << 20;
    };
    if (planted(Fault::large_kernel_skipped, device) && !work->is_copy()) {
        return std::any_of(work->accesses.begin(), work->accesses.end(), is_large_result);
    }
    const bool only_now = lane != main_lane && planted(Fault::side_runs_at_capture, device);
    if (only_now || planted(Fault::runs_at_capture, device))
        scheduler().issue(*lanes_[lane].queue, action);
    return only_now || (work->is_copy() && planted(Fault::lost_captured_copy, device));
}

bool Graph::fault_forgets_graph() const {
    return planted(Fault::graph_ids_wrap, device) && last_id_ - id >= 256;
}

// Called as a node is replayed.
bool Graph::fault_drops(const Node &node) const {
    const Node *first = nodes_.data(), *end = first + nodes_.size();
    const auto is_task = [](const Node &each) { return each.kind == Node::Kind::task; };
    const auto is_join = [](const Node &each) {
        return each.kind == Node::Kind::wait && each.lane == main_lane;
    };
    if (is_task(node)) {
        return (planted(Fault::lost_last_task, device) && std::none_of(&node + 1, end, is_task)) ||
               (planted(Fault::lost_long_tail, device) &&
                std::count_if(first, &node, is_task) >= 256) ||
               (planted(Fault::lost_after_cascade, device) && &node - first >= 2048);
    }
    if (node.kind != Node::Kind::wait) return false;
    const bool on_main = records_[node.record].lane == main_lane;
    return planted(Fault::drop_captured_wait, device) ||
           (planted(Fault::wide_graph_drops_waits, device) && node.lane >= 16) ||
           (planted(Fault::drop_fork, device) && on_main) ||
           (planted(Fault::drop_side_wait, device) && !on_main && !is_join(node)) ||
           (planted(Fault::drop_second_join, device) && is_join(node) &&
            std::any_of(first, &node, is_join));
}

}  // namespace aclsim
