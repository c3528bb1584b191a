// Vector clocks, which say what is ordered before what. They are kept only under --check.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace aclsim {

// Each stream has a slot. All host threads share one, since torch_npu hands calls between them.
constexpr size_t host_slot = 0;

class Clock {
public:
    uint64_t operator[](size_t slot) const { return slot < ticks_.size() ? ticks_[slot] : 0; }

    void set(size_t slot, uint64_t tick) {
        if (slot >= ticks_.size()) ticks_.resize(slot + 1);
        ticks_[slot] = tick;
    }

    void join(const Clock &other) {
        if (other.ticks_.size() > ticks_.size()) ticks_.resize(other.ticks_.size());
        for (size_t slot = 0; slot < other.ticks_.size(); ++slot) {
            ticks_[slot] = std::max(ticks_[slot], other.ticks_[slot]);
        }
    }

private:
    std::vector<uint64_t> ticks_;
};

}  // namespace aclsim
