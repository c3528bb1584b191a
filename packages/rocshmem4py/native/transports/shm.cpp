// The shm transport. Every PE maps one nameless file, which holds the job's state and all heaps.
#include <fcntl.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <vector>

#include "host_transport.hpp"

namespace rocshmem4py {
namespace {

using namespace std::chrono_literals;

// A futex. It is nonzero while its owner sleeps, and then says what the owner waits for.
using Bell = std::atomic<std::uint32_t>;

enum class Presence : std::uint32_t { present, left, finalized };

// The file starts as zeros, which is the right first state for all of these.
struct alignas(128) JobState {
    std::atomic<Loss> loss;
    std::atomic<int> exit_status;  // of rocshmem_global_exit, plus one
};

struct alignas(128) PeState {
    Bell memory_bell;
    Bell exchange_bell;
    std::atomic<Presence> presence;
};

// A PE can be one exchange ahead of a peer and no more, so two slots a pair are enough.
struct alignas(128) Slot {
    std::atomic<std::uint64_t> sequence;
    Signature signature;
};
using Mailbox = std::array<Slot, 2>;

template <class Word>
std::uint64_t apply(AtomicOp op, void *address, Word value, Word cond) {
    constexpr int kOrder = __ATOMIC_SEQ_CST;
    Word *word = static_cast<Word *>(address);
    switch (op) {
        case AtomicOp::fetch: return __atomic_load_n(word, kOrder);
        case AtomicOp::swap: return __atomic_exchange_n(word, value, kOrder);
        case AtomicOp::compare_swap:
            __atomic_compare_exchange_n(word, &cond, value, false, kOrder, kOrder);
            return cond;
        case AtomicOp::add:
        case AtomicOp::inc: return __atomic_fetch_add(word, value, kOrder);
        case AtomicOp::bit_and: return __atomic_fetch_and(word, value, kOrder);
        case AtomicOp::bit_or: return __atomic_fetch_or(word, value, kOrder);
        case AtomicOp::bit_xor: return __atomic_fetch_xor(word, value, kOrder);
    }
    __builtin_unreachable();
}

__attribute__((cold, noinline)) void wake(Bell &bell) {
    bell.store(0);
    syscall(SYS_futex, &bell, FUTEX_WAKE, INT32_MAX, nullptr, nullptr, 0);
}

void ring(Bell &bell, std::uint32_t reason) {
    if (bell.load(std::memory_order_relaxed) == reason) wake(bell);
}

class ShmTransport final : public HostTransport {
public:
    explicit ShmTransport(const Options &options)
        : HostTransport(options),
          descriptor_(static_cast<int>(options.handles.at("descriptor"))),
          stride_(round_up(heap_bytes_, kHeapAlignment)),
          mapping_(grow_file(), descriptor_),
          exchanges_(size) {
        direct = true;
        job_ = reinterpret_cast<JobState *>(mapping_.base);
        pes_ = reinterpret_cast<PeState *>(job_ + 1);
        mailboxes_ = reinterpret_cast<Mailbox *>(pes_ + size);
        heaps_ = mapping_.base + state_bytes();
        heap_ = heaps_ + rank * stride_;
        if (size > 1) watcher_.start(50ms, [this] { look_for_losses(); });
    }

    void *peer_address(void *address, int pe) override { return on(pe, address); }

    void put(void *dest, const void *source, std::size_t bytes, int pe, bool) override {
        // One word is the usual flag or counter, and a constant size needs no call.
        if (bytes == sizeof(std::uint64_t)) {
            std::memmove(on(pe, dest), source, sizeof(std::uint64_t));
        } else {
            std::memmove(on(pe, dest), source, bytes);
        }
        ring(pes_[pe].memory_bell, 1);
    }

    void get(void *dest, const void *source, std::size_t bytes, int pe, bool) override {
        std::memmove(dest, on(pe, source), bytes);
    }

    std::uint64_t atomic(Atomic atomic, void *dest, std::uint64_t value, std::uint64_t cond,
                         int pe) override {
        void *word = on(pe, dest);
        const std::uint64_t old = atomic.width == 4
                                      ? apply<std::uint32_t>(atomic.op, word, value, cond)
                                      : apply<std::uint64_t>(atomic.op, word, value, cond);
        if (atomic.op != AtomicOp::fetch) ring(pes_[pe].memory_bell, 1);
        return old;
    }

    void quiet() override { std::atomic_thread_fence(std::memory_order_seq_cst); }

    void wait(const std::function<bool()> &ready) override {
        await(kAnyPe, pes_[rank].memory_bell, 1, ready);
    }

    void exchange(const Team &team, const Signature &mine, Signature *signatures) override {
        for (int index = 0; index < team.size; ++index) {
            const int pe = team.world_pe(index);
            if (pe == rank) continue;
            const std::uint64_t sequence = ++exchanges_[pe];
            Slot &slot = mailboxes_[pe * size + rank][sequence % 2];
            slot.signature = mine;
            slot.sequence.store(sequence, std::memory_order_release);
            ring(pes_[pe].exchange_bell, rank + 1);
        }
        for (int index = 0; index < team.size; ++index) {
            const int pe = team.world_pe(index);
            if (pe == rank) {
                signatures[index] = mine;
                continue;
            }
            const std::uint64_t sequence = exchanges_[pe];
            const Slot &slot = mailboxes_[rank * size + pe][sequence % 2];
            const auto arrived = [&] {
                return slot.sequence.load(std::memory_order_acquire) == sequence;
            };
            await(pe, pes_[rank].exchange_bell, pe + 1, arrived);
            signatures[index] = slot.signature;
        }
    }

    void finalize() override { depart(Presence::finalized); }

    void leave(Departure departure) override {
        if (departure != Departure::left || loss.load().departure != Departure::none)
            publish(root_cause(departure));
        depart(Presence::left);
    }

    void global_exit(int status) override {
        job_->exit_status.store((status & 0xff) + 1);
        _exit(status);
    }

private:
    std::size_t state_bytes() const {
        const std::size_t per_pe = sizeof(PeState) + size * sizeof(Mailbox);
        return round_up(sizeof(JobState) + size * per_pe, kHeapAlignment);
    }

    // Every PE sets the same length, so none has to wait for another to do it.
    std::size_t grow_file() const {
        const std::size_t bytes = state_bytes() + size * stride_;
        if (ftruncate(descriptor_, static_cast<off_t>(bytes)) != 0) {
            fail(Cause::heap, "cannot make a segment of ", bytes, " bytes (", std::strerror(errno),
                 "): lower ROCSHMEM_HEAP_SIZE");
        }
        return bytes;
    }

    char *on(int pe, const void *address) const {
        return heaps_ + pe * stride_ + offset_of(address);
    }

    // Writers ring without a fence, and a store through rocshmem_ptr does not ring at all. Sleeps
    // are therefore timed, and the first are short.
    template <class Ready>
    void await(int pe, Bell &bell, std::uint32_t reason, const Ready &ready) {
        Backoff backoff(100, 10ms);
        while (!ready()) {
            if (backoff.stay_awake()) continue;
            if (backoff.waited() > 10ms) {
                check_signals();
                if (const Loss shared = job_->loss.load(); shared.departure != Departure::none)
                    record(shared);
                check_awaited(pe, ready);
            }
            bell.store(reason);
            if (ready()) return;
            const timespec limit{0, std::chrono::nanoseconds(backoff.next_sleep()).count()};
            syscall(SYS_futex, &bell, FUTEX_WAIT, reason, &limit, nullptr, 0);
        }
    }

    bool has_left(int pe) const override { return pes_[pe].presence.load() == Presence::left; }

    // Each PE has held a lock on its own byte of the file since the rendezvous. The kernel drops
    // it when the process ends, however it ends, and a forked child does not inherit it.
    bool holds_its_lock(int pe) const {
        struct flock lock{};
        lock.l_type = F_WRLCK;
        lock.l_start = pe;
        lock.l_len = 1;
        return fcntl(descriptor_, F_GETLK, &lock) != 0 || lock.l_type != F_UNLCK;
    }

    // Each PE watches the next one that is still present, and all read what any has found.
    void look_for_losses() {
        for (int step = 1; step < size; ++step) {
            const int pe = (rank + step) % size;
            const bool alive = holds_its_lock(pe);
            if (pes_[pe].presence.load() != Presence::present) continue;
            if (!alive) publish({static_cast<std::int16_t>(pe), Departure::died});
            break;
        }
        if (const int status = job_->exit_status.load()) _exit(status - 1);
        if (const Loss shared = job_->loss.load(); shared.departure != Departure::none)
            record(shared);
    }

    void publish(Loss found) {
        Loss none{0, Departure::none};
        if (job_->exit_status.load() == 0) job_->loss.compare_exchange_strong(none, found);
    }

    void depart(Presence presence) {
        watcher_.stop();
        pes_[rank].presence.store(presence);
        if (descriptor_ >= 0) close(descriptor_);
        descriptor_ = -1;
    }

    int descriptor_;
    std::size_t stride_;
    Mapping mapping_;
    std::vector<std::uint64_t> exchanges_;  // how often this PE has met each other one
    JobState *job_;
    PeState *pes_;
    Mailbox *mailboxes_;  // by receiver, then by sender
    char *heaps_;
    Watcher watcher_;
};

}  // namespace
}  // namespace rocshmem4py

const rocshmem4py::Plugin *rocshmem4py_plugin() {
    using namespace rocshmem4py;
    static const Plugin plugin{
        [](const Options &options) -> Transport * { return new ShmTransport(options); }, nullptr,
        nullptr, nullptr, nullptr};
    return &plugin;
}
