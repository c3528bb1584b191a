#include "runtime/shadow/shadow.h"

#include <algorithm>

#include "runtime/base/entry.h"

namespace aclsim {
namespace {

// The exponent of the power of two above it.
int size_class(uint64_t bytes) { return 64 - __builtin_clzll(bytes); }

}  // namespace

Party Actor::as_party(const std::string &action) const {
    const std::string stream = is_collective ? "the collective's own stream" : place;
    if (!graph) return {action, call, call_site, stream};
    return {action, call, call_site,
            text(stream, " of graph ", graph, "'s capture, replayed on ", replayed_on)};
}

std::optional<Shadow::Conflict> Shadow::add(const Touch &touch, const Clock &clock) {
    const auto conflict = find_conflict(touch, clock);
    // A callback learns the host's tick without all that the host has seen.
    if (touch.writes && touch.actor.slot != host_slot) {
        drop_those_seen(last_touches_, clock);
        drop_those_seen(last_writes_, clock);
    }
    History &own = by_slot_[touch.actor.slot];
    const Footprint &footprint = touch.footprint;
    const uint64_t tick = clock[touch.actor.slot], period = footprint.period();
    const Pattern pattern{period, size_class(footprint.width_in(period)),
                          size_class(footprint.span())};
    const Key key{footprint.begin() % period, footprint.begin(), footprint.pattern_hash(),
                  touch.writes};
    if (own.groups[pattern].insert_or_assign(key, Record{touch, tick}).second) ++size_;
    own.last_tick = last_touches_[touch.actor.slot] = tick;
    if (touch.writes) own.last_write_tick = last_writes_[touch.actor.slot] = tick;
    return conflict;
}

std::optional<Shadow::Conflict> Shadow::find_conflict(const Touch &touch,
                                                      const Clock &clock) const {
    const Frontier &frontier = touch.writes ? last_touches_ : last_writes_;
    const auto is_seen = [&](const auto &last) { return last.second <= clock[last.first]; };
    if (std::all_of(frontier.begin(), frontier.end(), is_seen)) return {};
    for (const auto &[slot, history] : by_slot_) {
        const uint64_t latest = touch.writes ? history.last_tick : history.last_write_tick;
        if (slot == touch.actor.slot || latest <= clock[slot]) continue;
        if (const auto conflict = search(history, clock[slot], touch)) return conflict;
    }
    return {};
}

void Shadow::drop_those_seen(Frontier &frontier, const Clock &clock) {
    for (auto next = frontier.begin(); next != frontier.end();) {
        next = next->second <= clock[next->first] ? frontier.erase(next) : std::next(next);
    }
}

std::optional<Shadow::Conflict> Shadow::search(const History &history, uint64_t seen,
                                               const Touch &touch) {
    for (const auto &[pattern, records] : history.groups) {
        const auto [period, width_class, span_class] = pattern;
        // The places in the period at which a record that reaches the touch can start.
        const uint64_t reach = uint64_t{1} << width_class;
        const uint64_t count = std::min(period, reach + touch.footprint.width_in(period));
        const uint64_t first =
            (touch.footprint.begin() % period + period - reach % period) % period;
        auto conflict = search_phases(records, first, first + count, span_class, seen, touch);
        if (!conflict && first + count > period) {
            conflict = search_phases(records, 0, first + count - period, span_class, seen, touch);
        }
        if (conflict) return conflict;
    }
    return {};
}

std::optional<Shadow::Conflict> Shadow::search_phases(const Records &records, uint64_t first_phase,
                                                      uint64_t end_phase, int span_class,
                                                      uint64_t seen, const Touch &touch) {
    const uintptr_t begin = touch.footprint.begin();
    const uintptr_t lowest = begin - std::min(begin, uintptr_t{1} << span_class);
    auto in_phase = records.lower_bound({first_phase, 0, 0, false});
    while (in_phase != records.end() && std::get<0>(in_phase->first) < end_phase) {
        const uint64_t phase = std::get<0>(in_phase->first);
        const auto stop = records.lower_bound({phase, touch.footprint.end(), 0, false});
        for (auto next = records.lower_bound({phase, lowest, 0, false}); next != stop; ++next) {
            const auto &[other, tick] = next->second;
            if (tick <= seen || !(other.writes || touch.writes)) continue;
            if (const auto byte = other.footprint.shared_byte(touch.footprint)) {
                return Conflict{other, *byte};
            }
        }
        in_phase = records.lower_bound({phase + 1, 0, 0, false});
    }
    return {};
}

void Shadow::forget_before(const Clock &settled) {
    size_ = 0;
    for (auto &[slot, history] : by_slot_) {
        for (auto group = history.groups.begin(); group != history.groups.end();) {
            Records &records = group->second;
            for (auto next = records.begin(); next != records.end();) {
                next = next->second.tick <= settled[slot] ? records.erase(next) : std::next(next);
            }
            size_ += records.size();
            group = records.empty() ? history.groups.erase(group) : std::next(group);
        }
    }
    size_after_forgetting_ = size_;
}

}  // namespace aclsim
