// What the binding needs of a transport. Each transport is a shared library of its own, loaded
// when a job first asks for it. It knows nothing of Python, and gets checked arguments only.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <thread>

#include "atomic_table.hpp"
#include "backoff.hpp"
#include "error.hpp"

namespace rocshmem4py {

using Handle = std::intptr_t;
constexpr Handle kTeamWorld = 0;
constexpr Handle kTeamInvalid = -1;

// A strided set of world ranks.
struct Team {
    int start;
    int stride;
    int size;
    Handle handle;

    int world_pe(int index) const { return start + index * stride; }

    int index_of(int pe) const {
        const int index = (pe - start) / stride;
        return index >= 0 && index < size && world_pe(index) == pe ? index : -1;
    }
};

struct Split {
    int start;
    int stride;
    int size;
    const int *num_contexts;  // null without a configuration
    long mask;
};

// What a PE says of the collective it has entered, so that all can check that they agree.
struct Signature {
    std::uint64_t call;
    std::uint64_t team;
    std::array<std::uint64_t, 4> arguments;
};

// How a PE dropped out of the job.
enum class Departure : std::int16_t { none, died, raised, interrupted, left };

struct alignas(4) Loss {
    std::int16_t pe;
    Departure departure;
};

constexpr int kMaxPes = 32767;

struct Options {
    int rank;
    int size;
    std::size_t heap_bytes;
    std::string address;                    // a unique ID, or the path of a library
    std::map<std::string, Handle> handles;  // descriptors and constants, by name
    void (*check_signals)();                // throws if a signal handler raised
};

// The calls that only make sense on a GPU.
class Device {
public:
    virtual ~Device() = default;
    virtual const char *backend() = 0;
    virtual void put_from_host(void *dest, const void *source, std::size_t bytes, int pe) = 0;
    virtual void get_to_host(void *dest, const void *source, std::size_t bytes, int pe) = 0;
    virtual void put_on(Handle stream, void *dest, const void *source, std::size_t bytes,
                        int pe) = 0;
    virtual void get_on(Handle stream, void *dest, const void *source, std::size_t bytes,
                        int pe) = 0;
    virtual void put_signal_on(Handle stream, void *dest, const void *source, std::size_t bytes,
                               void *signal, std::uint64_t value, int op, int pe) = 0;
    virtual void wait_on(Handle stream, void *signal, int comparison, std::uint64_t value) = 0;
    virtual void barrier_on(Handle stream, const Team &team, bool completes) = 0;
    virtual void alltoall_on(Handle stream, const Team &team, void *dest, const void *source,
                             std::size_t bytes) = 0;
    virtual void broadcast_on(Handle stream, const Team &team, void *dest, const void *source,
                              std::size_t bytes, int root) = 0;
    virtual int init_module(Handle module, Handle stream) = 0;
    virtual Handle context() = 0;
    virtual int thread_level() = 0;
    virtual void dump_stats() = 0;
    virtual void reset_stats() = 0;
};

class Transport {
public:
    explicit Transport(const Options &options)
        : rank(options.rank), size(options.size), check_signals(options.check_signals) {}
    virtual ~Transport() = default;

    // The heap. Every PE makes the same calls, and `allocate` returns null when it is full.
    virtual void *allocate(std::size_t alignment, std::size_t bytes, bool zeroed) = 0;
    virtual void release(void *address) = 0;
    virtual void *peer_address(void *address, int pe) = 0;
    virtual int register_buffer(void *address, std::size_t bytes) = 0;
    virtual int unregister_buffer(void *address) = 0;
    virtual void unregister_buffers() = 0;

    // One-sided operations.
    virtual void put(void *dest, const void *source, std::size_t bytes, int pe, bool blocking) = 0;
    virtual void get(void *dest, const void *source, std::size_t bytes, int pe, bool blocking) = 0;
    virtual std::uint64_t atomic(Atomic atomic, void *dest, std::uint64_t value, std::uint64_t cond,
                                 int pe) = 0;
    virtual void quiet() = 0;
    virtual void fence() { quiet(); }

    virtual void put_signal(void *dest, const void *source, std::size_t bytes, Atomic update,
                            void *signal, std::uint64_t value, int pe) {
        if (bytes != 0) put(dest, source, bytes, pe, true);
        quiet();
        this->signal(update, signal, value, pe);
    }

    // Two uses of an atomic that a transport can serve even where it has no atomics.
    virtual void signal(Atomic update, void *address, std::uint64_t value, int pe) {
        atomic(update, address, value, 0, pe);
    }
    virtual std::uint64_t load(Atomic fetch, void *address) {
        return atomic(fetch, address, 0, 0, rank);
    }

    // Returns once `ready`, which watches this PE's memory, is true.
    virtual void wait(const std::function<bool()> &ready) = 0;

    // Meets the team. `signatures` gets the signature of each member, in team order.
    virtual void exchange(const Team &team, const Signature &mine, Signature *signatures) = 0;

    // Returns the library's status, and sets the handle if this PE is in the new team.
    virtual int split(const Team &parent, const Split &split, Handle *handle) = 0;
    virtual void destroy(const Team &team) = 0;

    // The end of the job: by agreement, by this PE alone, or by force.
    virtual void finalize() = 0;
    virtual void leave(Departure departure) = 0;
    virtual void before_exit() {}
    virtual void global_exit(int status) = 0;

    virtual Device *device() { return nullptr; }

    // A barrier of the library's own, if it has one. Otherwise `exchange` serves.
    virtual bool native_barrier(const Team &, bool /*completes*/) { return false; }

    bool has_lost_a_pe() const {
        return loss.load(std::memory_order_relaxed).departure != Departure::none;
    }

    void check_peers() const {
        if (has_lost_a_pe()) report_loss();
    }

    int rank;
    int size;
    // Whether one-sided operations are plain loads and stores, which never wait, and which a
    // memory fence completes.
    bool direct = false;
    // The first PE known to have dropped out. A background thread may set it.
    std::atomic<Loss> loss{Loss{0, Departure::none}};

protected:
    void record(Loss found) {
        Loss none{0, Departure::none};
        loss.compare_exchange_strong(none, found);
    }

    void (*check_signals)();

private:
    [[noreturn]] __attribute__((cold, noinline)) void report_loss() const {
        static constexpr const char *kDepartures[] = {
            "",
            "died",
            "left the job after an exception",
            "was interrupted in an operation that cannot be resumed",
            "exited without calling rocshmem_finalize",
        };
        const Loss found = loss.load();
        fail(Cause::peer, "PE ", found.pe, " ", kDepartures[static_cast<int>(found.departure)],
             ", so PE ", rank, " cannot go on");
    }
};

// What a transport's library exports. The last four are the GPU's, and may be null.
struct Plugin {
    Transport *(*open)(const Options &);
    const char *version;
    std::string (*unique_id)();
    void (*synchronize)();
    int (*select_device)(int index);  // a negative index only asks; returns the previous device
};

}  // namespace rocshmem4py

extern "C" __attribute__((visibility("default"))) const rocshmem4py::Plugin *rocshmem4py_plugin();
