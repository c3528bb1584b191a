#include "runtime/device/pinned_guard.h"

#include <sys/mman.h>
#include <unistd.h>

#include <csignal>

#include "runtime/base/entry.h"
#include "runtime/device/races.h"

namespace aclsim {
namespace {

struct KeptGuard {
    uint64_t tick;
    std::unique_ptr<PinnedGuard> guard;
};

std::map<size_t, std::deque<KeptGuard>> &kept_guards() {
    static auto &by_slot = *new std::map<size_t, std::deque<KeptGuard>>;
    return by_slot;
}

int protection_for(PendingCopies copies) {
    if (copies.writing > 0) return PROT_NONE;
    return copies.reading > 0 ? PROT_READ : PROT_READ | PROT_WRITE;
}

struct sigaction programs_fault_action;

bool is_write([[maybe_unused]] void *context, [[maybe_unused]] PendingCopies copies) {
#ifdef __x86_64__
    constexpr int write_bit = 2;
    return static_cast<ucontext_t *>(context)->uc_mcontext.gregs[REG_ERR] & write_bit;
#else
    return copies.writing == 0;  // otherwise a read is as much of a race
#endif
}

// The page is left open, so that the instruction can go on.
bool note_host_access(uintptr_t address, void *context) {
    const bool is_inside_runtime = RuntimeMutex::is_held_by_this_thread();
    Lock lock(runtime_mutex(), std::defer_lock);
    if (!is_inside_runtime) lock.lock();
    const auto guarded_region = [&]() -> Region * {
        Region *region = memory().find(address);
        return region && region->pending_copies ? region : nullptr;
    };
    if (!guarded_region()) return false;
    const char *call_site = nullptr;
    if (!is_inside_runtime) {
        lock.unlock();
        call_site = aclsimCallSite();
        lock.lock();
    }
    Region *region = guarded_region();
    if (!region) return false;
    const size_t page_size = getpagesize(), page = (address - region->begin) / page_size;
    const bool writes = is_write(context, region->pending_copies->at(page));
    if (!is_inside_runtime) {
        check_host_access(*region, {reinterpret_cast<void *>(address), 1}, writes,
                          host_actor("the CPU", call_site));
    }
    void *start = reinterpret_cast<void *>(region->begin + page * page_size);
    return mprotect(start, page_size, PROT_READ | PROT_WRITE) == 0;
}

void on_fault(int, siginfo_t *information, void *context) {
    const bool was_sent = information->si_code <= 0;
    if (!was_sent && note_host_access(reinterpret_cast<uintptr_t>(information->si_addr), context)) {
        return;
    }
    // A real fault goes to the program's handler, but only once: that may hand it back to us.
    sigaction(SIGSEGV, &programs_fault_action, nullptr);
    programs_fault_action = {};
    if (was_sent) raise(SIGSEGV);
}

// Python's faulthandler may have replaced ours since the last time.
void catch_faults() {
    struct sigaction action;
    sigaction(SIGSEGV, nullptr, &action);
    if (action.sa_sigaction == on_fault) return;
    programs_fault_action = action;
    action = {};
    action.sa_sigaction = on_fault;
    action.sa_flags = SA_SIGINFO;
    sigaction(SIGSEGV, &action, nullptr);
}

}  // namespace

PinnedGuard::PinnedGuard(Region &region, const Footprint &footprint, bool card_writes)
    : pages_(region.pending_copies),
      region_begin_(region.begin),
      first_page_((footprint.begin() - region.begin) / getpagesize()),
      end_page_((footprint.end() - 1 - region.begin) / getpagesize() + 1),
      card_writes_(card_writes) {
    catch_faults();
    count(1);
}

PinnedGuard::~PinnedGuard() { count(-1); }

void PinnedGuard::count(int change) {
    const auto pages = pages_.lock();
    if (!pages) return;  // the memory was freed
    for (size_t page = first_page_; page < end_page_; ++page) {
        PendingCopies &copies = (*pages)[page];
        (card_writes_ ? copies.writing : copies.reading) += change;
    }
    const size_t page_size = getpagesize();
    for (size_t start = first_page_, end; start < end_page_; start = end) {
        const int protection = protection_for((*pages)[start]);
        end = start + 1;
        while (end < end_page_ && protection_for((*pages)[end]) == protection) ++end;
        mprotect(reinterpret_cast<void *>(region_begin_ + start * page_size),
                 (end - start) * page_size, protection);
    }
}

void PinnedGuard::keep_until_seen(std::unique_ptr<PinnedGuard> guard, size_t slot, uint64_t tick) {
    kept_guards()[slot].push_back({tick, std::move(guard)});
}

void PinnedGuard::release_those_seen(const Clock &host_clock) {
    auto &by_slot = kept_guards();
    for (auto next = by_slot.begin(); next != by_slot.end();) {
        auto &[slot, guards] = *next;
        while (!guards.empty() && guards.front().tick <= host_clock[slot]) guards.pop_front();
        next = guards.empty() ? by_slot.erase(next) : std::next(next);
    }
}

}  // namespace aclsim
