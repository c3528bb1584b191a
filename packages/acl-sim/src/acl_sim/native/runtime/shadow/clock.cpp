#include "runtime/shadow/clock.h"

#include <algorithm>

namespace aclsim {

uint64_t Clock::Node::first_tick() const {
    return *std::min_element(earliest.begin(), earliest.end());
}

uint64_t Clock::Node::last_tick() const { return *std::max_element(latest.begin(), latest.end()); }

void Clock::Node::attach(size_t index, Branch branch) {
    earliest[index] = branch->first_tick();
    latest[index] = branch->last_tick();
    below[index] = std::move(branch);
}

uint64_t Clock::operator[](size_t slot) const {
    const Node *node = reaches(slot) ? root_.get() : nullptr;
    for (int level = height_; node && level > 0; --level) {
        node = node->below[index_at(slot, level)].get();
    }
    return node ? node->latest[index_at(slot, 0)] : 0;
}

void Clock::set(size_t slot, uint64_t tick) {
    while (!reaches(slot)) add_level();
    set_in(root_, height_, slot, tick);
}

void Clock::join(const Clock &other) {
    if (!other.root_ || other.root_ == root_) return;
    Clock same_height = other;
    while (same_height.height_ < height_) same_height.add_level();
    while (height_ < same_height.height_) add_level();
    root_ = joined(root_, same_height.root_, height_);
}

void Clock::add_level() {
    ++height_;
    if (!root_) return;
    const auto above = std::make_shared<Node>();
    above->attach(0, root_);
    root_ = above;
}

void Clock::set_in(Branch &branch, int level, size_t slot, uint64_t tick) {
    if (!branch) branch = std::make_shared<Node>();
    if (branch.use_count() > 1) branch = std::make_shared<Node>(*branch);
    const size_t index = index_at(slot, level);
    if (level == 0) {
        branch->earliest[index] = branch->latest[index] = tick;
        return;
    }
    Branch changed = std::move(branch->below[index]);
    set_in(changed, level - 1, slot, tick);
    branch->attach(index, std::move(changed));
}

// It returns one of the two if that holds the result, so that clocks go on sharing.
Clock::Branch Clock::joined(const Branch &left, const Branch &right, int level) {
    if (!left || !right || left == right) return left ? left : right;
    const Node *sources[width];
    Branch mixed[width];
    bool is_left = true, is_right = true;
    for (size_t index = 0; index < width; ++index) {
        bool left_suffices = left->earliest[index] >= right->latest[index];
        bool right_suffices = right->earliest[index] >= left->latest[index];
        if (!left_suffices && !right_suffices) {
            mixed[index] = joined(left->below[index], right->below[index], level - 1);
            left_suffices = mixed[index] == left->below[index];
            right_suffices = mixed[index] == right->below[index];
        }
        sources[index] = right_suffices ? right.get() : left_suffices ? left.get() : nullptr;
        is_left &= left_suffices;
        is_right &= right_suffices;
    }
    if (is_left || is_right) return is_right ? right : left;
    const auto result = std::make_shared<Node>();
    for (size_t index = 0; index < width; ++index) {
        if (const Node *source = sources[index]) {
            result->earliest[index] = source->earliest[index];
            result->latest[index] = source->latest[index];
            result->below[index] = source->below[index];
        } else {
            result->attach(index, std::move(mixed[index]));
        }
    }
    return result;
}

}  // namespace aclsim
