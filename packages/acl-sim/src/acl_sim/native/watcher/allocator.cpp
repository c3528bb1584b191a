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

template <typename Allocator>
bool attach(Allocator &allocator) {
    constexpr bool has_trackers = requires { allocator.attachAllocatorTraceTracker(on_event); };
    if constexpr (has_trackers) allocator.attachAllocatorTraceTracker(on_event);
    return has_trackers;
}

// Before torch_npu 2.13 only the totals can be read, which give the peaks but not who holds them.
std::atomic<bool> reads_totals = false;

template <typename Count>
void follow(const caching::Stat &total, caching::Stat &seen, Count count) {
    if (total.peak > seen.peak) count(total.peak - std::exchange(seen.current, total.peak));
    if (total.current != seen.current) count(total.current - seen.current);
    seen = total;
}

void read_totals(int device) {
    static auto &seen = *new std::map<int, std::pair<caching::Stat, caching::Stat>>;
    const caching::DeviceStats totals = caching::getDeviceStats(device);
    const std::lock_guard lock(cards_mutex);
    auto &[reserved, allocated] = seen[device];
    follow(totals.reserved_bytes[0], reserved,
           [&](int64_t bytes) { aclsimCountReserved(device, bytes); });
    follow(totals.allocated_bytes[0], allocated,
           [&](int64_t bytes) { aclsimCountAllocated(device, bytes, nullptr); });
}

}  // namespace

void watch_allocator() {
    static std::atomic<bool> is_watched = false;
    if (is_watched || !caching::get()->initialized() || is_watched.exchange(true)) return;
    if (caching::get()->name() == "native") reads_totals = !attach(*caching::get());
}

void count_last_allocation() {
    for (int device = 0; reads_totals && device < c10_npu::device_count(); ++device)
        read_totals(device);
    const auto [device, number] = std::exchange(last_allocation, {});
    if (device < 0) return;
    const int64_t total = total_given_out(device);
    const std::lock_guard lock(cards_mutex);
    if (cards[device].allocations == number) count_uncounted(cards[device], device, total);
}

}  // namespace aclsim
