// Seeing the host touch pinned memory under a pending copy. Under --check the pages are protected
// from the issue of the copy until the host has waited for it, and a fault counts as an access.
#pragma once

#include "runtime/device/memory.h"

namespace aclsim {

class PinnedGuard {
public:
    // The region must have a second mapping, through which the runtime reaches it.
    PinnedGuard(Region &region, const Footprint &footprint, bool card_writes);
    PinnedGuard(const PinnedGuard &) = delete;
    ~PinnedGuard();

    // Keeps the guard of a copy that has run until the host's clock shows that tick.
    static void keep_until_seen(std::unique_ptr<PinnedGuard> guard, size_t slot, uint64_t tick);
    static void release_those_seen(const Clock &host_clock);

private:
    void count(int change);

    std::weak_ptr<std::vector<PendingCopies>> pages_;
    uintptr_t region_begin_;
    size_t first_page_, end_page_;
    bool card_writes_;
};

}  // namespace aclsim
