#include <torch_npu/csrc/core/npu/NPUCachingAllocator.h>

#include <map>
#include <unordered_map>

#include "watcher/watcher.h"

namespace aclsim {

thread_local const char *operator_site = nullptr;

namespace {

namespace caching = c10_npu::NPUCachingAllocator;

struct Block {
    int64_t bytes;
    const char *site;
};

// The allocator tells of a block before it counts it, and then only of the size that was asked for.
// The true size is the growth of its own total, which is read at the next chance.
struct Card {
    std::unordered_map<int64_t, Block> blocks;
    Block *uncounted = nullptr;
    int64_t total_given_out = 0;
    uint64_t allocations = 0;
};

// The allocator's lock comes before this one.
std::mutex &cards_mutex = *new std::mutex;
auto &cards = *new std::map<int, Card>;

struct LastAllocation {
    int device = -1;
    uint64_t number = 0;
};
thread_local LastAllocation last_allocation;

int64_t total_given_out(int device) {
    return caching::getDeviceStats(device).allocated_bytes[0].allocated;
}

void count_uncounted(Card &card, int device, int64_t total) {
    if (Block *block = std::exchange(card.uncounted, nullptr)) {
        // The program may have reset the total.
        block->bytes = std::max(block->bytes, total - card.total_given_out);
        aclsimCountAllocated(device, block->bytes, block->site);
    }
    card.total_given_out = total;
}

void on_event(const caching::TraceEntry &event) {
    using Event = caching::TraceEntry;
    const int device = event.device_;
    const int64_t total = total_given_out(device), size = event.size_;
    const std::lock_guard lock(cards_mutex);
    Card &card = cards[device];
    count_uncounted(card, device, total);
    switch (event.action_) {
        case Event::ALLOC:
            card.uncounted = &(card.blocks[event.addr_] = {size, operator_site});
            last_allocation = {device, ++card.allocations};
            break;
        case Event::FREE_REQUESTED:
            if (const auto freed = card.blocks.extract(event.addr_)) {
                aclsimCountAllocated(device, -freed.mapped().bytes, freed.mapped().site);
            }
            break;
        case Event::SEGMENT_ALLOC:
        case Event::SEGMENT_MAP: aclsimCountReserved(device, size); break;
        case Event::SEGMENT_FREE:
        case Event::SEGMENT_UNMAP: aclsimCountReserved(device, -size); break;
        case Event::OOM: aclsimCountOutOfMemory(device, size, operator_site); break;
        default: break;
    }
}

}  // namespace

void watch_allocator() {
    static std::atomic<bool> is_watched = false;
    if (is_watched || !caching::get()->initialized() || is_watched.exchange(true)) return;
    if (caching::get()->name() == "native") caching::attachAllocatorTraceTracker(on_event);
}

void count_last_allocation() {
    const auto [device, number] = std::exchange(last_allocation, {});
    if (device < 0) return;
    const int64_t total = total_given_out(device);
    const std::lock_guard lock(cards_mutex);
    if (cards[device].allocations == number) count_uncounted(cards[device], device, total);
}

}  // namespace aclsim
