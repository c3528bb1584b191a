// How many tasks of each queue are wanted.
#pragma once

#include <unordered_map>
#include <vector>

#include "runtime/device/queue.h"

namespace aclsim {

// It keeps the order of insertion, so that a seeded schedule repeats.
class Demand {
public:
    // The reference lasts until another queue is added.
    uint64_t &operator[](const std::shared_ptr<Queue> &queue) {
        const auto [found, is_new] = indices_.try_emplace(queue.get(), positions_.size());
        if (is_new) positions_.push_back({queue, 0});
        return positions_[found->second].count;
    }
    uint64_t count_of(const Queue &queue) const {
        const auto found = indices_.find(&queue);
        return found == indices_.end() ? 0 : positions_[found->second].count;
    }
    auto begin() const { return positions_.begin(); }
    auto end() const { return positions_.end(); }

private:
    std::vector<Position> positions_;
    std::unordered_map<const Queue *, size_t> indices_;
};

}  // namespace aclsim
