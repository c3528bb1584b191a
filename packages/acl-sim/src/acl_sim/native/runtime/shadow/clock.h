// Vector clocks, which say what is ordered before what. They are kept only while checking.
#pragma once

#include <array>
#include <cstdint>
#include <memory>

namespace aclsim {

// Each stream has a slot. All host threads share one, since torch_npu hands calls between them.
constexpr size_t host_slot = 0;

// A tree over the slots, whose branches clocks share. So a copy is free, and a join skips each
// branch in which one clock is wholly ahead: with thousands of streams that is nearly all of them.
class Clock {
public:
    uint64_t operator[](size_t slot) const;
    void set(size_t slot, uint64_t tick);
    void join(const Clock &other);

private:
    static constexpr int bits_per_level = 3;
    static constexpr size_t width = 1 << bits_per_level;

    struct Node;
    using Branch = std::shared_ptr<Node>;  // null if all its ticks are zero
    struct Node {
        // Of each branch below. In a leaf both are the slots' own ticks.
        std::array<uint64_t, width> earliest, latest;
        std::array<Branch, width> below;

        uint64_t first_tick() const;
        uint64_t last_tick() const;
        void attach(size_t index, Branch branch);
    };

    static size_t index_at(size_t slot, int level) {
        return (slot >> level * bits_per_level) % width;
    }
    static void set_in(Branch &branch, int level, size_t slot, uint64_t tick);
    static Branch joined(const Branch &left, const Branch &right, int level);
    bool reaches(size_t slot) const { return slot >> (height_ + 1) * bits_per_level == 0; }
    void add_level();

    Branch root_;
    int height_ = 0;  // the root's level; a leaf's is zero
};

}  // namespace aclsim
