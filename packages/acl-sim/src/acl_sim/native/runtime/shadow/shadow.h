// The race detector: what each stream last did to an allocation.
#pragma once

#include <map>
#include <tuple>

#include "runtime/base/findings.h"
#include "runtime/shadow/clock.h"
#include "runtime/shadow/footprint.h"

namespace aclsim {

struct Actor {
    size_t slot;
    const char *place;  // "stream 2", "the host"
    const char *call;
    const char *call_site;
    uint64_t order;      // of issue, to tell the report which came first in the program
    uint32_t graph = 0;  // if it was replayed; `place` is then the stream that was captured
    const char *replayed_on = nullptr;
    bool is_collective = false;

    Party as_party(const std::string &action) const;
};

struct Touch {
    Actor actor;
    Footprint footprint;
    bool writes;
};

class Shadow {
public:
    struct Conflict {
        Touch other;
        uintptr_t address;
    };

    // Remembers the touch. Returns an earlier one that it races with, whichever was issued first.
    std::optional<Conflict> add(const Touch &touch, const Clock &clock);
    // Forgets the touches that all work still to run is ordered after.
    void forget_before(const Clock &settled);
    bool has_doubled() const { return size_ > 2 * size_after_forgetting_ + 1024; }

private:
    // Records are grouped so that a search has a known reach: by the period of their strides, and
    // by the powers of two of their width in one period and of their whole span.
    using Pattern = std::tuple<uint64_t, int, int>;
    // Within a group they are sorted by their place in the period, which tells one column from
    // another, and then by address. A repeated touch replaces its predecessor, which keeps a loop's
    // memory flat.
    using Key = std::tuple<uint64_t, uintptr_t, uint64_t, bool>;
    struct Record {
        Touch touch;
        uint64_t tick;
    };
    using Records = std::map<Key, Record>;
    struct History {
        std::map<Pattern, Records> groups;
        uint64_t last_tick = 0, last_write_tick = 0;
    };

    // The slots whose last touch, or last write, no later one is known to follow. Whoever has seen
    // these has seen all, and need not look at each slot's history.
    using Frontier = std::map<size_t, uint64_t>;

    std::optional<Conflict> find_conflict(const Touch &touch, const Clock &clock) const;
    static void drop_those_seen(Frontier &frontier, const Clock &clock);
    static std::optional<Conflict> search(const History &history, uint64_t seen,
                                          const Touch &touch);
    static std::optional<Conflict> search_phases(const Records &records, uint64_t first_phase,
                                                 uint64_t end_phase, int span_class, uint64_t seen,
                                                 const Touch &touch);

    std::map<size_t, History> by_slot_;
    Frontier last_touches_, last_writes_;
    size_t size_ = 0, size_after_forgetting_ = 0;
};

}  // namespace aclsim
