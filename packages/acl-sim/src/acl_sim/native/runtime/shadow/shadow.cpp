#include "runtime/shadow/shadow.h"

namespace aclsim {

std::optional<Shadow::Conflict> Shadow::add(const Touch &touch, const Clock &clock) {
    std::optional<Conflict> conflict;
    for (const auto &[slot, history] : by_slot_) {
        const uint64_t latest = touch.writes ? history.last_tick : history.last_write_tick;
        if (slot != touch.actor.slot && latest > clock[slot] && !conflict) {
            conflict = search(history, clock[slot], touch);
        }
    }
    History &own = by_slot_[touch.actor.slot];
    const Footprint &footprint = touch.footprint;
    const int span_class = 64 - __builtin_clzll(footprint.span());
    const uint64_t tick = clock[touch.actor.slot];
    const Key key{span_class, footprint.begin(), footprint.pattern_hash(), touch.writes};
    size_ += own.records.insert_or_assign(key, Record{touch, tick}).second;
    own.span_classes |= uint64_t{1} << span_class;
    own.last_tick = tick;
    if (touch.writes) own.last_write_tick = tick;
    return conflict;
}

std::optional<Shadow::Conflict> Shadow::search(const History &history, uint64_t seen,
                                               const Touch &touch) {
    const uintptr_t begin = touch.footprint.begin();
    for (uint64_t classes = history.span_classes; classes; classes &= classes - 1) {
        const int span_class = __builtin_ctzll(classes);
        const uintptr_t reach = std::min(begin, uintptr_t{1} << span_class);
        auto next = history.records.lower_bound({span_class, begin - reach, 0, false});
        const auto stop =
            history.records.lower_bound({span_class, touch.footprint.end(), 0, false});
        for (; next != stop; ++next) {
            const auto &[other, tick] = next->second;
            if (tick <= seen || !(other.writes || touch.writes)) continue;
            if (const auto byte = other.footprint.shared_byte(touch.footprint)) {
                return Conflict{other, *byte};
            }
        }
    }
    return {};
}

void Shadow::forget_before(const Clock &settled) {
    size_ = 0;
    for (auto &[slot, history] : by_slot_) {
        for (auto next = history.records.begin(); next != history.records.end();) {
            next =
                next->second.tick <= settled[slot] ? history.records.erase(next) : std::next(next);
        }
        size_ += history.records.size();
    }
    size_after_forgetting_ = size_;
}

}  // namespace aclsim
