// The bad cells lie in the middle of the allocation that takes a process past `high_address`.
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <vector>

#include "runtime/base/settings.h"
#include "runtime/card/card.h"

namespace aclsim {
namespace {

constexpr uint64_t high_address = 48 << 20;

struct HeldMemory {
    int device;
    char *host;
    uint64_t bytes;
    bool is_bad;

    char *middle_page() const { return host + bytes / 2 / getpagesize() * getpagesize(); }
};

std::vector<HeldMemory> &held_memory() {
    static auto &held = *new std::vector<HeldMemory>;
    return held;
}

// Both places then show the contents of the first.
void alias(char *first, char *second) {
    const int page = memfd_create("acl-sim-aliased-page", MFD_CLOEXEC);
    if (write(page, first, getpagesize()) == getpagesize()) {
        for (char *place : {first, second}) {
            mmap(place, getpagesize(), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, page, 0);
        }
    }
    close(page);
}

}  // namespace

void memory_gained(int device, char *host, uint64_t bytes) {
    const bool is_aliased = planted(Fault::card_aliased_addresses, device);
    if (!is_aliased && !planted(Fault::card_stuck_bit, device)) return;
    uint64_t below = 0;
    const HeldMemory *largest = nullptr;
    for (const HeldMemory &held : held_memory()) {
        if (held.device != device) continue;
        below += held.bytes;
        if (!largest || held.bytes >= largest->bytes) largest = &held;
    }
    const HeldMemory gained{device, host, bytes,
                            below <= high_address && high_address < below + bytes};
    if (gained.is_bad && is_aliased) {
        alias(largest ? largest->middle_page() : host, gained.middle_page());
    }
    held_memory().push_back(gained);
}

void memory_lost(const char *host) {
    auto &held = held_memory();
    const auto is_it = [&](const HeldMemory &each) { return each.host == host; };
    held.erase(std::remove_if(held.begin(), held.end(), is_it), held.end());
}

void spoil_memory(int device) {
    if (!planted(Fault::card_stuck_bit, device)) return;
    for (const HeldMemory &held : held_memory()) {
        if (held.is_bad && held.device == device) *held.middle_page() |= 0x10;
    }
}

}  // namespace aclsim
