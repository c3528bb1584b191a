// The rocshmem transport: a thin layer over the vendor's library.
#include <hip/hip_runtime.h>

#include <algorithm>
#include <climits>
#include <cstring>
#include <mutex>
#include <rocshmem/rocshmem.hpp>
#include <utility>

#include "backend.hpp"
#include "interface/transport.hpp"
#include "vendor_atomics.hpp"

namespace rocshmem4py {
namespace {

using namespace rocshmem;
using namespace std::chrono_literals;

void check(hipError_t status, const char *call) {
    if (status != hipSuccess) fail(Cause::runtime, call, " failed: ", hipGetErrorString(status));
}

void check_status(int status, const char *call) {
    if (status != 0) fail(Cause::runtime, call, " failed with status ", status);
}

// rocSHMEM does not check its launches. An error that was there before is someone else's.
template <class Launch>
void checked_launch(const char *call, const Launch &launch) {
    const bool was_clear = hipPeekAtLastError() == hipSuccess;
    launch();
    if (was_clear) check(hipGetLastError(), call);
}

// rocSHMEM's stream calls launch nothing for 0 bytes, and count bytes in an int.
constexpr std::size_t kLargestLaunch = INT_MAX / 4096 * 4096;

template <class Step>
void in_pieces(void *dest, const void *source, std::size_t bytes, std::size_t piece,
               const Step &step) {
    for (std::size_t at = 0; at < bytes; at += piece) {
        step(static_cast<char *>(dest) + at, static_cast<const char *>(source) + at,
             std::min(bytes - at, piece));
    }
}

rocshmem_team_t native(const Team &team) {
    if (team.handle == kTeamWorld) return ROCSHMEM_TEAM_WORLD;
    return reinterpret_cast<rocshmem_team_t>(team.handle);
}

hipStream_t native(Handle stream) { return reinterpret_cast<hipStream_t>(stream); }

class RocshmemTransport final : public Transport, public Device {
public:
    // Without a unique ID, rocSHMEM finds its peers through MPI.
    explicit RocshmemTransport(const Options &options) : Transport(options) {
        static bool has_started = false;
        if (std::exchange(has_started, true)) {
            fail(Cause::state, "rocSHMEM cannot start a second job in one process");
        }
        if (options.address.empty()) {
            rocshmem_init();
        } else {
            rocshmem_uniqueid_t id;
            rocshmem_init_attr_t attributes{};
            std::memcpy(&id, options.address.data(), sizeof id);
            check_status(rocshmem_set_attr_uniqueid_args(rank, size, &id, &attributes),
                         "rocshmem_set_attr_uniqueid_args");
            check_status(rocshmem_init_attr(ROCSHMEM_INIT_WITH_UNIQUEID, &attributes),
                         "rocshmem_init_attr");
        }
        rank = rocshmem_my_pe();
        size = rocshmem_n_pes();
        host_path_ = find_host_path(!options.address.empty());
        check(hipStreamCreateWithFlags(&stream_, hipStreamNonBlocking), "hipStreamCreateWithFlags");
        scratch_ = static_cast<Scratch *>(rocshmem_malloc(sizeof(Scratch)));
        if (!scratch_)
            fail(Cause::heap, "the symmetric heap is too small: raise ROCSHMEM_HEAP_SIZE");
    }

    void *allocate(std::size_t alignment, std::size_t bytes, bool zeroed) override {
        void *address = alignment ? rocshmem_align(alignment, bytes) : rocshmem_malloc(bytes);
        // rocshmem_calloc clears on the null stream, and may return before that has happened.
        if (address && zeroed) {
            check(hipMemsetAsync(address, 0, bytes, stream_), "hipMemsetAsync");
            finish_own_work();
        }
        return address;
    }
    void release(void *address) override { rocshmem_free(address); }
    void *peer_address(void *address, int pe) override {
        return pe == rank ? address : rocshmem_ptr(address, pe);
    }
    int register_buffer(void *address, std::size_t bytes) override {
        return rocshmem_buffer_register(address, bytes);
    }
    int unregister_buffer(void *address) override { return rocshmem_buffer_unregister(address); }
    void unregister_buffers() override { rocshmem_buffer_unregister_all(); }

    // A blocking call is a valid non-blocking one.
    void put(void *dest, const void *source, std::size_t bytes, int pe, bool blocking) override {
        if (host_path_ == HostPath::none) return put_from_host(dest, source, bytes, pe);
        if (blocking || host_path_ == HostPath::ipc)
            return rocshmem_putmem(dest, source, bytes, pe);
        rocshmem_putmem_nbi(dest, source, bytes, pe);
    }
    void get(void *dest, const void *source, std::size_t bytes, int pe, bool blocking) override {
        if (host_path_ == HostPath::none) return get_to_host(dest, source, bytes, pe);
        if (blocking || host_path_ == HostPath::ipc)
            return rocshmem_getmem(dest, source, bytes, pe);
        rocshmem_getmem_nbi(dest, source, bytes, pe);
    }

    std::uint64_t atomic(Atomic atomic, void *dest, std::uint64_t value, std::uint64_t cond,
                         int pe) override {
        if (host_path_ == HostPath::none) {
            fail(Cause::unsupported, "rocSHMEM's ", backend(),
                 " backend has no host atomics unless MPI starts it: call rocshmem_init() under "
                 "mpiexec, or use a put with a signal");
        }
        // IPC returns every fetched value through one word.
        const std::lock_guard lock(atomics_mutex_);
        if (!atomic.fetches) has_queued_atomics_ = true;
        return vendor_atomic(atomic, dest, value, cond, pe);
    }

    std::uint64_t load(Atomic fetch, void *address) override {
        if (host_path_ != HostPath::none) return Transport::load(fetch, address);
        std::uint64_t bits = 0;
        copy(&bits, address, fetch.width);
        return bits;
    }

    void signal(Atomic update, void *address, std::uint64_t value, int pe) override {
        if (host_path_ != HostPath::none) return Transport::signal(update, address, value, pe);
        const int op = update.op == AtomicOp::add ? ROCSHMEM_SIGNAL_ADD : ROCSHMEM_SIGNAL_SET;
        put_signal_on(own_stream(), nullptr, nullptr, 0, address, value, op, pe);
        finish_own_work();
    }

    // Without a window, puts and gets are complete when they return.
    void quiet() override {
        const std::lock_guard lock(atomics_mutex_);
        if (host_path_ == HostPath::mpi_window || has_queued_atomics_) rocshmem_quiet();
        has_queued_atomics_ = false;
    }
    void fence() override {
        if (host_path_ != HostPath::none) rocshmem_fence();
    }

    void wait(const std::function<bool()> &ready) override {
        Backoff backoff(20, 500us);
        while (!ready()) {
            if (backoff.stay_awake()) continue;
            if (backoff.waited() > 10ms) check_signals();
            std::this_thread::sleep_for(backoff.next_sleep());
        }
    }

    bool native_barrier(const Team &team, bool completes) override {
        if (completes && host_path_ == HostPath::ipc) quiet();
        if (team.handle == kTeamWorld) {
            completes ? rocshmem_barrier_all() : rocshmem_sync_all();
        } else {
            completes ? rocshmem_barrier(native(team)) : rocshmem_team_sync(native(team));
        }
        return true;
    }

    // By stream gets, which every backend has, and which do not wait for the null stream.
    void exchange(const Team &team, const Signature &mine, Signature *signatures) override {
        copy(&scratch_->own, &mine, sizeof mine);
        native_barrier(team, false);
        for (int index = 0; index < team.size; ++index) {
            get_on(own_stream(), &scratch_->theirs, &scratch_->own, sizeof mine,
                   team.world_pe(index));
            copy(&signatures[index], &scratch_->theirs, sizeof mine);
        }
        native_barrier(team, false);
    }

    int split(const Team &parent, const Split &split, Handle *handle) override {
        rocshmem_team_config_t config{};
        if (split.num_contexts) config.num_contexts = *split.num_contexts;
        rocshmem_team_t team = ROCSHMEM_TEAM_INVALID;
        const int status =
            rocshmem_team_split_strided(native(parent), split.start, split.stride, split.size,
                                        split.num_contexts ? &config : nullptr, split.mask, &team);
        if (team != ROCSHMEM_TEAM_INVALID) *handle = reinterpret_cast<Handle>(team);
        return status;
    }
    void destroy(const Team &team) override { rocshmem_team_destroy(native(team)); }

    void finalize() override {
        check(hipStreamDestroy(stream_), "hipStreamDestroy");
        rocshmem_free(scratch_);
        rocshmem_finalize();
    }
    // rocSHMEM cannot tell its peers of a loss. The launcher ends them when this process fails.
    void leave(Departure departure) override {
        record({static_cast<std::int16_t>(rank), departure});
    }
    // Without MPI the vendor's call aborts, and the status is lost.
    void global_exit(int status) override {
        if (host_path_ == HostPath::mpi_window) rocshmem_global_exit(status);
    }

    Device *device() override { return this; }

    const char *backend() override { return backend_name(); }

    // Not every backend can read private memory, so it passes through the symmetric heap.
    void put_from_host(void *dest, const void *source, std::size_t bytes, int pe) override {
        const std::lock_guard lock(stage_mutex_);
        in_pieces(dest, source, bytes, kStageBytes, [&](char *to, const char *from, auto count) {
            copy(scratch_->stage, from, count);
            if (host_path_ == HostPath::none) {
                put_on(own_stream(), to, scratch_->stage, count, pe);
                finish_own_work();
            } else {
                rocshmem_putmem(to, scratch_->stage, count, pe);
                quiet();
            }
        });
    }
    void get_to_host(void *dest, const void *source, std::size_t bytes, int pe) override {
        const std::lock_guard lock(stage_mutex_);
        in_pieces(dest, source, bytes, kStageBytes, [&](char *to, const char *from, auto count) {
            if (host_path_ == HostPath::none) {
                get_on(own_stream(), scratch_->stage, from, count, pe);
            } else {
                rocshmem_getmem(scratch_->stage, from, count, pe);
            }
            copy(to, scratch_->stage, count);
        });
    }

    void put_on(Handle stream, void *dest, const void *source, std::size_t bytes, int pe) override {
        in_pieces(dest, source, bytes, kLargestLaunch, [&](char *to, const char *from, auto count) {
            checked_launch("rocshmem_putmem_on_stream",
                           [&] { rocshmem_putmem_on_stream(to, from, count, pe, native(stream)); });
        });
    }
    void get_on(Handle stream, void *dest, const void *source, std::size_t bytes, int pe) override {
        in_pieces(dest, source, bytes, kLargestLaunch, [&](char *to, const char *from, auto count) {
            checked_launch("rocshmem_getmem_on_stream",
                           [&] { rocshmem_getmem_on_stream(to, from, count, pe, native(stream)); });
        });
    }
    void put_signal_on(Handle stream, void *dest, const void *source, std::size_t bytes,
                       void *signal, std::uint64_t value, int op, int pe) override {
        // What one launch cannot carry goes first, and the signal then travels with a spare byte.
        if (bytes == 0 || bytes > kLargestLaunch) {
            put_on(stream, dest, source, bytes, pe);
            dest = &scratch_->spare[0];
            source = &scratch_->spare[1];
            bytes = 1;
        }
        checked_launch("rocshmem_putmem_signal_on_stream", [&] {
            rocshmem_putmem_signal_on_stream(dest, source, bytes,
                                             static_cast<std::uint64_t *>(signal), value, op, pe,
                                             native(stream));
        });
    }
    void wait_on(Handle stream, void *signal, int comparison, std::uint64_t value) override {
        checked_launch("rocshmem_signal_wait_until_on_stream", [&] {
            rocshmem_signal_wait_until_on_stream(static_cast<std::uint64_t *>(signal), comparison,
                                                 value, native(stream));
        });
    }
    void barrier_on(Handle stream, const Team &team, bool completes) override {
        checked_launch("a barrier on a stream", [&] {
            if (team.handle == kTeamWorld) {
                completes ? rocshmem_barrier_all_on_stream(native(stream))
                          : rocshmem_sync_all_on_stream(native(stream));
            } else {
                completes ? rocshmem_barrier_on_stream(native(team), native(stream))
                          : rocshmem_team_sync_on_stream(native(team), native(stream));
            }
        });
    }
    void alltoall_on(Handle stream, const Team &team, void *dest, const void *source,
                     std::size_t bytes) override {
        if (bytes == 0) return;
        if (bytes > INT_MAX) {
            fail(Cause::value, "on a stream, bytes_per_pe must be below 2 GiB, not ", bytes);
        }
        checked_launch("rocshmem_alltoallmem_on_stream", [&] {
            rocshmem_alltoallmem_on_stream(native(team), dest, source, bytes, native(stream));
        });
    }
    void broadcast_on(Handle stream, const Team &team, void *dest, const void *source,
                      std::size_t bytes, int root) override {
        in_pieces(dest, source, bytes, kLargestLaunch, [&](char *to, const char *from, auto count) {
            checked_launch("rocshmem_broadcastmem_on_stream", [&] {
                rocshmem_broadcastmem_on_stream(native(team), to, from, count, root,
                                                native(stream));
            });
        });
    }

    int init_module(Handle module, Handle stream) override {
        return rocshmem_hipmodule_init(reinterpret_cast<hipModule_t>(module), native(stream));
    }
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
    Handle context() override { return reinterpret_cast<Handle>(rocshmem_get_device_ctx()); }
#pragma GCC diagnostic pop
    int thread_level() override {
        int level = 0;
        rocshmem_query_thread(&level);
        return level;
    }
    void dump_stats() override { rocshmem_dump_stats(); }
    void reset_stats() override { rocshmem_reset_stats(); }

private:
    static constexpr std::size_t kStageBytes = std::size_t{1} << 20;

    struct Scratch {
        char stage[kStageBytes];
        Signature own;
        Signature theirs;
        char spare[2];
    };

    Handle own_stream() const { return reinterpret_cast<Handle>(stream_); }

    void finish_own_work() { check(hipStreamSynchronize(stream_), "hipStreamSynchronize"); }

    void copy(void *dest, const void *source, std::size_t bytes) {
        check(hipMemcpyAsync(dest, source, bytes, hipMemcpyDefault, stream_), "hipMemcpyAsync");
        finish_own_work();
    }

    HostPath host_path_;
    hipStream_t stream_;  // non-blocking, since a wait may be pending on the null stream
    Scratch *scratch_;    // in device memory
    std::mutex stage_mutex_;
    std::mutex atomics_mutex_;
    bool has_queued_atomics_ = false;
};

#ifdef ROCSHMEM_VERSION
constexpr const char *kVersion = ROCSHMEM_VERSION;
#else
constexpr const char *kVersion = rocshmem::VERSION;
#endif

std::string unique_id() {
    rocshmem_uniqueid_t id;
    static_assert(sizeof id == 128);
    check_status(rocshmem_get_uniqueid(&id), "rocshmem_get_uniqueid");
    return std::string(reinterpret_cast<const char *>(&id), sizeof id);
}

void synchronize() { check(hipDeviceSynchronize(), "hipDeviceSynchronize"); }

// A PE whose local rank is beyond the last GPU shares one, as when each sees only its own.
int select_device(int index) {
    int previous = 0;
    int count = 0;
    check(hipGetDevice(&previous), "hipGetDevice");
    check(hipGetDeviceCount(&count), "hipGetDeviceCount");
    if (index >= 0) check(hipSetDevice(index % count), "hipSetDevice");
    return previous;
}

}  // namespace
}  // namespace rocshmem4py

const rocshmem4py::Plugin *rocshmem4py_plugin() {
    using namespace rocshmem4py;
    static const Plugin plugin{
        [](const Options &options) -> Transport * { return new RocshmemTransport(options); },
        kVersion, unique_id, synchronize, select_device};
    return &plugin;
}

// The vendor's calls without our workarounds. The suite finds out through them whether a release
// still has the defects.
#pragma GCC visibility push(default)
extern "C" void rocshmem4py_vendor_putmem_nbi(void *dest, const void *source, std::size_t bytes,
                                              int pe) {
    rocshmem::rocshmem_putmem_nbi(dest, source, bytes, pe);
}

extern "C" void rocshmem4py_vendor_set_signal(std::uint64_t *signal, std::uint64_t value, int pe) {
    rocshmem::rocshmem_putmem_signal_on_stream(signal, signal, 0, signal, value,
                                               rocshmem::ROCSHMEM_SIGNAL_SET, pe, nullptr);
}

extern "C" void *rocshmem4py_vendor_team_world() { return rocshmem::ROCSHMEM_TEAM_WORLD; }
#pragma GCC visibility pop
