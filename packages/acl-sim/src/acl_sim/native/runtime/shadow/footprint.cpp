#include "runtime/shadow/footprint.h"

#include <algorithm>
#include <numeric>

#include "runtime/base/entry.h"

namespace aclsim {

Footprint::Footprint(const void *address, uint64_t bytes)
    : begin_(reinterpret_cast<uintptr_t>(address)), run_(bytes) {}

Footprint::Footprint(const aclsimAccess &view) : Footprint(view.address, view.element_size) {
    for (int64_t axis = view.rank - 1; axis >= 0; --axis) {
        require(view.sizes[axis] >= 0 && view.strides[axis] >= 0, ACL_ERROR_RT_PARAM_INVALID,
                "a tensor has a negative size or stride");
        const uint64_t count = view.sizes[axis], stride = view.strides[axis] * view.element_size;
        if (count == 0) {
            run_ = 0;
            levels_.clear();
            return;
        }
        if (stride <= run_) {
            run_ += (count - 1) * stride;  // no gaps, so a contiguous view needs no levels
        } else if (count > 1) {
            levels_.push_back({stride, count, 0});
        }
    }
    std::sort(levels_.begin(), levels_.end(), [](Level a, Level b) { return a.stride < b.stride; });
    while (!levels_.empty() && levels_.front().stride <= run_) {
        run_ += (levels_.front().count - 1) * levels_.front().stride;
        levels_.erase(levels_.begin());
    }
    uint64_t span = run_;
    for (Level &level : levels_) level.span = span += (level.count - 1) * level.stride;
}

uint64_t Footprint::pattern_hash() const {
    constexpr uint64_t prime = 0x100000001b3;
    uint64_t hash = run_;
    for (const Level &level : levels_) hash = (hash * prime ^ level.stride) * prime ^ level.count;
    return hash;
}

uint64_t Footprint::run_count() const {
    uint64_t count = 1;
    for (const Level &level : levels_) count *= level.count;
    return count;
}

uint64_t Footprint::period() const {
    uint64_t period = 0;
    for (const Level &level : levels_) period = std::gcd(period, level.stride);
    return period > run_ ? period : 1;
}

uint64_t Footprint::width_in(uint64_t period) const {
    uint64_t width = run_;
    for (const Level &level : levels_) width += (level.count - 1) * (level.stride % period);
    return std::min(width, period);
}

std::optional<uintptr_t> Footprint::shared_byte(const Footprint &other) const {
    if (empty() || other.empty()) return {};
    return shared_byte({this, levels_.size(), begin_},
                       {&other, other.levels_.size(), other.begin_});
}

std::optional<uintptr_t> Footprint::shared_byte(Part a, Part b) {
    if (a.begin >= b.begin + b.span() || b.begin >= a.begin + a.span()) return {};
    if (a.depth == 0 && b.depth == 0) return std::max(a.begin, b.begin);
    if (a.depth == 0 || (b.depth != 0 && b.span() > a.span())) std::swap(a, b);
    // Split the wider one, and try only its copies that reach into the other.
    const Level &level = a.whole->levels_[a.depth - 1];
    const uintptr_t first_end = a.begin + a.whole->span_of(a.depth - 1);
    uint64_t index = first_end > b.begin ? 0 : (b.begin - first_end) / level.stride + 1;
    for (; index < level.count; ++index) {
        const Part copy{a.whole, a.depth - 1, a.begin + index * level.stride};
        if (copy.begin >= b.begin + b.span()) break;
        if (const auto found = shared_byte(copy, b)) return found;
    }
    return {};
}

}  // namespace aclsim
