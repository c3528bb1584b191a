// The mpi transport: one window over the heap, in one passive-target epoch for the whole job.
#include <unistd.h>

#include <memory>
#include <vector>

#include "host_transport.hpp"
#include "interface/compare_swap_loop.hpp"
#include "mpi_library.hpp"

namespace rocshmem4py {
namespace {

using namespace std::chrono_literals;

constexpr int kSignatureTag = 1;
constexpr int kFarewellTag = 2;
constexpr std::size_t kLargestMessage = std::size_t{1} << 30;  // MPI counts are ints

// Sent to every PE by one that leaves without finalizing.
struct Farewell {
    int sender;
    Loss loss;
};

struct Operands {
    std::uint64_t value;
    std::uint64_t cond;
    std::uint64_t result;
};

class MpiTransport final : public HostTransport {
public:
    explicit MpiTransport(const Options &options)
        : HostTransport(options),
          mpi_(options.address),
          handles_(options.handles),
          mapping_(heap_bytes_, -1),
          unflushed_(size),
          departed_(size),
          inbox_(size),
          requests_(size),
          heap_starts_(size) {
        heap_ = mapping_.base;
        is_shared_ = handles_.at("may_share") && allocate_shared_window();
        if (!is_shared_)
            mpi_.win_create(heap_, heap_bytes_, 1, handles_.at("INFO_NULL"), comm_, &window_);
        mpi_.win_set_errhandler(window_, handles_.at("ERRORS_RETURN"));
        mpi_.win_lock_all(static_cast<int>(handles_.at("MODE_NOCHECK")), window_);
        // Without hardware help, MPI serves a one-sided operation only while its target is inside
        // MPI. This thread goes there, whatever Python is doing.
        if (size > 1) progress_.start(is_shared_ ? 5000us : 200us, [this] { make_progress(); });
    }

    void *peer_address(void *address, int pe) override { return pe == rank ? address : nullptr; }

    // The non-blocking forms complete at once too, since Python may free their buffer.
    void put(void *dest, const void *source, std::size_t bytes, int pe, bool) override {
        transfer(mpi_.rput, static_cast<const char *>(source), dest, bytes, pe);
        unflushed_[pe] = true;
    }

    void get(void *dest, const void *source, std::size_t bytes, int pe, bool) override {
        transfer(mpi_.rget, static_cast<char *>(dest), source, bytes, pe);
    }

    std::uint64_t atomic(Atomic atomic, void *dest, std::uint64_t value, std::uint64_t cond,
                         int pe) override {
        // On a window like this, Open MPI 5.0.11 computes 64-bit MPI_BAND, MPI_BOR and MPI_BXOR
        // wrongly.
        if (is_bitwise(atomic.op)) {
            return compare_swap_loop(atomic, value, [&](Atomic step, auto operand, auto expected) {
                return this->atomic(step, dest, operand, expected, pe);
            });
        }
        const Handle type = atomic.width == 4 ? uint32_ : uint64_;
        const std::size_t offset = displacement(dest, pe);
        // Leaked if the wait is abandoned, because MPI may still write to it.
        auto *operands = new Operands{value, cond, 0};
        if (atomic.op == AtomicOp::compare_swap) {
            mpi_.compare_and_swap(&operands->value, &operands->cond, &operands->result, type, pe,
                                  offset, window_);
            flush(pe);
        } else {
            Handle request = 0;
            mpi_.rget_accumulate(&operands->value, 1, type, &operands->result, 1, type, pe, offset,
                                 1, type, operations_[static_cast<int>(atomic.op)], window_,
                                 &request);
            complete(request);
            if (atomic.op != AtomicOp::fetch) unflushed_[pe] = true;
        }
        return std::unique_ptr<Operands>(operands)->result;
    }

    void quiet() override {
        // A thread must not return while another is still flushing its operations for it.
        std::lock_guard lock(quiet_mutex_);
        for (int pe = 0; pe < size; ++pe) {
            if (unflushed_[pe].exchange(false)) flush(pe);
        }
        mpi_.win_sync(window_);
    }

    void wait(const std::function<bool()> &ready) override {
        await(kAnyPe, [&] {
            serve();
            return ready();
        });
        mpi_.win_sync(window_);
    }

    void exchange(const Team &team, const Signature &mine, Signature *signatures) override {
        mpi_.win_sync(window_);
        outbox_ = inbox_[rank] = mine;
        // Without its zeros, a barrier's message fits in one cache line.
        const bool is_bare = mine.arguments == Signature{}.arguments;
        const int bytes = is_bare ? offsetof(Signature, arguments) : sizeof(Signature);
        for (int index = 0; index < team.size; ++index) {
            const int pe = team.world_pe(index);
            if (pe == rank) continue;
            auto &[sent, received] = requests_[pe] = {};
            mpi_.isend(&outbox_, bytes, byte_, pe, kSignatureTag, comm_, &sent);
            inbox_[pe] = {};
            mpi_.irecv(&inbox_[pe], sizeof(Signature), byte_, pe, kSignatureTag, comm_, &received);
        }
        for (int index = 0; index < team.size; ++index) {
            const int pe = team.world_pe(index);
            if (pe != rank) {
                for (Handle &request : requests_[pe]) await(pe, [&] { return done(request); });
            }
            signatures[index] = inbox_[pe];
        }
        mpi_.win_sync(window_);
    }

    void finalize() override {
        progress_.stop();
        mpi_.win_unlock_all(window_);
        mpi_.win_free(&window_);
        mpi_.comm_free(&comm_);
    }

    // Freeing the window is collective, so it stays open, and served, until the process exits.
    void leave(Departure departure) override {
        if (stalled_ || departed_[rank].exchange(true)) return;
        const bool orderly =
            departure == Departure::left && loss.load().departure == Departure::none;
        farewell_ = {rank, orderly ? Loss{0, Departure::none} : root_cause(departure)};
        for (int pe = 0; pe < size; ++pe) {
            Handle request = 0;
            if (pe == rank) continue;
            mpi_.isend(&farewell_, sizeof farewell_, byte_, pe, kFarewellTag, comm_, &request);
            mpi_.request_free(&request);
        }
    }

    // After a failure, PEs that do not notice it in time are ended by MPI.
    void before_exit() override {
        if (stalled_) global_exit(1);
        auto deadline = Backoff::Clock::now() + kGrace;
        while (!std::all_of(departed_.begin(), departed_.end(),
                            [](auto &gone) { return gone.load(); })) {
            const auto now = Backoff::Clock::now();
            if (loss.load().departure == Departure::none) deadline = now + kGrace;
            if (now > deadline) global_exit(1);
            check_signals();
            std::this_thread::sleep_for(1ms);
        }
        finalize();
    }

    void global_exit(int status) override { mpi_.abort(comm_, status); }

private:
    static constexpr auto kGrace = 3s;

    // On one node, MPI reaches a window of its own by loads and stores, and ours only by messages
    // and system calls. False on every PE if one of them cannot make it its heap.
    bool allocate_shared_window() {
        const std::size_t page = sysconf(_SC_PAGESIZE);
        const std::size_t bytes = round_up(heap_bytes_, page);
        char *window = nullptr;
        mpi_.win_allocate(bytes + page, 1, handles_.at("INFO_NULL"), comm_, &window, &window_);
        const auto address = reinterpret_cast<std::uintptr_t>(window);
        std::ptrdiff_t start = round_up(address, page) - address;
        if (!mapping_.mirror(window + start, bytes)) start = -1;
        mpi_.allgather(&start, sizeof start, byte_, heap_starts_.data(), sizeof start, byte_,
                       comm_);
        if (std::count(heap_starts_.begin(), heap_starts_.end(), -1) == 0) {
            high_water_ = heap_bytes_;  // MPI does not promise zeros
            return true;
        }
        mpi_.win_free(&window_);
        mapping_.make_private(bytes);
        heap_starts_.assign(size, 0);
        return false;
    }

    std::size_t displacement(const void *address, int pe) const {
        return heap_starts_[pe] + offset_of(address);
    }

    template <class Function, class Byte>
    void transfer(const Function &start, Byte *local, const void *remote, std::size_t bytes,
                  int pe) {
        for (std::size_t at = 0; at < bytes; at += kLargestMessage) {
            const int count = static_cast<int>(std::min(bytes - at, kLargestMessage));
            Handle request = 0;
            start(local + at, count, byte_, pe, displacement(remote, pe) + at, count, byte_,
                  window_, &request);
            complete(request);
        }
    }

    // MPI_Win_flush spins, and cannot be interrupted. A read that follows the operations can be
    // awaited politely, and leaves the flush little or nothing to wait for.
    void flush(int pe) {
        if (pe != rank && !is_shared_) transfer(mpi_.rget, &probe_, heap_, 1, pe);
        mpi_.win_flush(pe, window_);
    }

    bool done(Handle &request) {
        int flag = 0;
        MpiLibrary::Status status;
        mpi_.test(&request, &flag, &status);
        return flag != 0;
    }

    // A PE that has left still serves its window, and an operation cannot be taken back. So only
    // one that has stalled is given up, and this PE is then out of the job.
    void complete(Handle &request) {
        Backoff backoff(20, 500us);
        while (!done(request)) {
            if (backoff.stay_awake()) continue;
            if (backoff.waited() > 1s) give_up_if_asked();
            std::this_thread::sleep_for(backoff.next_sleep());
        }
    }

    void give_up_if_asked() {
        try {
            check_signals();
            check_peers();
        } catch (const std::exception &) {
            // MPI must make no more progress, or it could write to a buffer that Python has freed.
            if (!stalled_.exchange(true)) progress_.stop();
            root_cause(Departure::interrupted);
            throw;
        }
    }

    template <class Ready>
    void await(int pe, const Ready &ready) {
        // A peer on this node answers sooner than the core would come back.
        Backoff backoff(is_shared_ ? 200 : 20, 500us);
        while (!ready()) {
            if (backoff.stay_awake()) continue;
            if (backoff.waited() > 10ms) {
                check_signals();
                check_awaited(pe, ready);
            }
            std::this_thread::sleep_for(backoff.next_sleep());
        }
    }

    bool has_left(int pe) const override { return departed_[pe].load(); }

    // Lets MPI work. True if a farewell is waiting.
    bool serve() {
        int waiting = 0;
        MpiLibrary::Status status;
        return mpi_.iprobe.unchecked(any_source_, kFarewellTag, comm_, &waiting, &status) == 0 &&
               waiting;
    }

    void make_progress() {
        Farewell farewell{};
        MpiLibrary::Status status;
        while (serve() && mpi_.recv.unchecked(&farewell, sizeof farewell, byte_, any_source_,
                                              kFarewellTag, comm_, &status) == 0) {
            if (farewell.loss.departure != Departure::none) record(farewell.loss);
            departed_[farewell.sender] = true;
        }
    }

    MpiLibrary mpi_;
    std::map<std::string, Handle> handles_;
    Handle comm_ = handles_.at("comm");
    const Handle byte_ = handles_.at("BYTE");
    const Handle uint32_ = handles_.at("UINT32_T");
    const Handle uint64_ = handles_.at("UINT64_T");
    const int any_source_ = static_cast<int>(handles_.at("ANY_SOURCE"));
    // In the order of AtomicOp. Compare-and-swap has a call of its own.
    const std::array<Handle, 5> operations_{handles_.at("NO_OP"), handles_.at("REPLACE"), 0,
                                            handles_.at("SUM"), handles_.at("SUM")};
    Mapping mapping_;
    Handle window_ = 0;
    std::vector<std::atomic<bool>> unflushed_;
    std::vector<std::atomic<bool>> departed_;
    std::recursive_mutex quiet_mutex_;
    // MPI may use these after a wait for it has been abandoned.
    std::vector<Signature> inbox_;
    std::vector<std::array<Handle, 2>> requests_;
    std::vector<std::ptrdiff_t> heap_starts_;  // in each PE's window
    bool is_shared_ = false;
    Signature outbox_{};
    Farewell farewell_{};
    char probe_ = 0;
    std::atomic<bool> stalled_{false};
    Watcher progress_;
};

}  // namespace
}  // namespace rocshmem4py

const rocshmem4py::Plugin *rocshmem4py_plugin() {
    using namespace rocshmem4py;
    static const Plugin plugin{
        [](const Options &options) -> Transport * { return new MpiTransport(options); }, nullptr,
        nullptr, nullptr, nullptr};
    return &plugin;
}
