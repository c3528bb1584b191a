// The exact bytes that a strided view covers.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "aclsim.h"

namespace aclsim {

class Footprint {
public:
    Footprint(const void *address, uint64_t bytes);
    explicit Footprint(const aclsimAccess &view);

    uintptr_t begin() const { return begin_; }
    uintptr_t end() const { return begin_ + span(); }
    uint64_t span() const { return span_of(levels_.size()); }
    bool empty() const { return run_ == 0; }
    uint64_t pattern_hash() const;
    // The greatest distance that divides all its strides, or 1 if it has no gaps.
    uint64_t period() const;
    // How far its bytes reach from its start when addresses are taken modulo that distance.
    uint64_t width_in(uint64_t period) const;

    uint64_t run_count() const;
    // Calls `visit(begin, end)` for each run of contiguous bytes, until that returns false.
    template <typename Visit>
    void for_each_run(Visit &&visit) const {
        if (!empty()) visit_runs(levels_.size(), begin_, visit);
    }

    // A byte that both cover. Interleaved views, such as two columns, share none.
    std::optional<uintptr_t> shared_byte(const Footprint &other) const;

private:
    // `count` copies of the level below, `stride` bytes apart.
    struct Level {
        uint64_t stride, count, span;
    };
    // One copy of a footprint's lowest `depth` levels.
    struct Part {
        const Footprint *whole;
        size_t depth;
        uintptr_t begin;
        uint64_t span() const { return whole->span_of(depth); }
    };

    template <typename Visit>
    bool visit_runs(size_t depth, uintptr_t begin, Visit &visit) const {
        if (depth == 0) return visit(begin, begin + run_);
        const Level &level = levels_[depth - 1];
        for (uint64_t index = 0; index < level.count; ++index) {
            if (!visit_runs(depth - 1, begin + index * level.stride, visit)) return false;
        }
        return true;
    }

    uint64_t span_of(size_t depth) const { return depth ? levels_[depth - 1].span : run_; }
    static std::optional<uintptr_t> shared_byte(Part a, Part b);

    uintptr_t begin_;
    uint64_t run_;  // contiguous bytes
    std::vector<Level> levels_;
};

}  // namespace aclsim
