// The race detector: what each stream last did to an allocation.
#pragma once

#include <map>
#include <tuple>

#include "runtime/shadow/clock.h"
#include "runtime/shadow/footprint.h"

namespace aclsim {

struct Actor {
    size_t slot;
    const char *place;  // "stream 2", "the host"
    const char *call;
    const char *call_site;
    uint64_t order;  // of issue, to tell the report which came first in the program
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
    // Grouped by the power of two of their span, so that a search by address has a known reach.
    // A repeated touch replaces its predecessor, which keeps a loop's memory flat.
    using Key = std::tuple<int, uintptr_t, uint64_t, bool>;
    struct Record {
        Touch touch;
        uint64_t tick;
    };
    struct History {
        std::map<Key, Record> records;
        uint64_t span_classes = 0;
        uint64_t last_tick = 0, last_write_tick = 0;
    };

    static std::optional<Conflict> search(const History &history, uint64_t seen,
                                          const Touch &touch);

    std::map<size_t, History> by_slot_;
    size_t size_ = 0, size_after_forgetting_ = 0;
};

}  // namespace aclsim
