// The rocshmem transport: a thin layer over the vendor's library. It has not run on a GPU.
#include <hip/hip_runtime.h>

#include <array>
#include <cstring>
#include <mutex>
#include <rocshmem/rocshmem.hpp>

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

void copy(void *dest, const void *source, std::size_t bytes) {
    check(hipMemcpy(dest, source, bytes, hipMemcpyDefault), "hipMemcpy");
    // A copy from pageable memory may return before its data is on the device.
    check(hipStreamSynchronize(nullptr), "hipStreamSynchronize");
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
        scratch_ = static_cast<Scratch *>(rocshmem_malloc(sizeof(Scratch)));
        if (!scratch_)
            fail(Cause::heap, "the symmetric heap is too small: raise ROCSHMEM_HEAP_SIZE");
    }

    void *allocate(std::size_t alignment, std::size_t bytes, bool zeroed) override {
        if (zeroed) return rocshmem_calloc(1, bytes);
        return alignment ? rocshmem_align(alignment, bytes) : rocshmem_malloc(bytes);
    }
    void release(void *address) override { rocshmem_free(address); }
    void *peer_address(void *address, int pe) override { return rocshmem_ptr(address, pe); }
    int register_buffer(void *address, std::size_t bytes) override {
        return rocshmem_buffer_register(address, bytes);
    }
    int unregister_buffer(void *address) override { return rocshmem_buffer_unregister(address); }
    void unregister_buffers() override { rocshmem_buffer_unregister_all(); }

    void put(void *dest, const void *source, std::size_t bytes, int pe, bool blocking) override {
        if (blocking) return rocshmem_putmem(dest, source, bytes, pe);
        rocshmem_putmem_nbi(dest, source, bytes, pe);
    }
    void get(void *dest, const void *source, std::size_t bytes, int pe, bool blocking) override {
        if (blocking) return rocshmem_getmem(dest, source, bytes, pe);
        rocshmem_getmem_nbi(dest, source, bytes, pe);
    }
    std::uint64_t atomic(Atomic atomic, void *dest, std::uint64_t value, std::uint64_t cond,
                         int pe) override {
        return vendor_atomic(atomic, dest, value, cond, pe);
    }
    void quiet() override { rocshmem_quiet(); }
    void fence() override { rocshmem_fence(); }

    void wait(const std::function<bool()> &ready) override {
        Backoff backoff(20, 500us);
        while (!ready()) {
            if (backoff.stay_awake()) continue;
            if (backoff.waited() > 10ms) check_signals();
            std::this_thread::sleep_for(backoff.next_sleep());
        }
    }

    bool native_barrier(const Team &team, bool completes) override {
        if (team.handle == kTeamWorld) {
            completes ? rocshmem_barrier_all() : rocshmem_sync_all();
        } else {
            completes ? rocshmem_barrier(native(team)) : rocshmem_team_sync(native(team));
        }
        return true;
    }

    void exchange(const Team &team, const Note &mine, Note *notes) override {
        copy(&scratch_->note, &mine, sizeof mine);
        native_barrier(team, true);
        for (int index = 0; index < team.size; ++index) {
            get_to_host(&notes[index], &scratch_->note, sizeof(Note), team.world_pe(index));
        }
        native_barrier(team, true);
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
        rocshmem_free(scratch_);
        rocshmem_finalize();
    }
    // rocSHMEM cannot tell its peers of a loss. The launcher ends them when this process fails.
    void leave(Fate fate) override { record({static_cast<std::int16_t>(rank), fate}); }
    void global_exit(int status) override { rocshmem_global_exit(status); }

    Device *device() override { return this; }

    // Not every backend can read host memory, so it passes through the symmetric heap.
    void put_from_host(void *dest, const void *source, std::size_t bytes, int pe) override {
        in_stages(bytes, [&](std::size_t at, std::size_t count) {
            copy(scratch_->stage, static_cast<const char *>(source) + at, count);
            rocshmem_putmem(static_cast<char *>(dest) + at, scratch_->stage, count, pe);
            rocshmem_quiet();
        });
    }
    void get_to_host(void *dest, const void *source, std::size_t bytes, int pe) override {
        in_stages(bytes, [&](std::size_t at, std::size_t count) {
            rocshmem_getmem(scratch_->stage, static_cast<const char *>(source) + at, count, pe);
            copy(static_cast<char *>(dest) + at, scratch_->stage, count);
        });
    }

    void put_on(Handle stream, void *dest, const void *source, std::size_t bytes, int pe) override {
        rocshmem_putmem_on_stream(dest, source, bytes, pe, native(stream));
    }
    void get_on(Handle stream, void *dest, const void *source, std::size_t bytes, int pe) override {
        rocshmem_getmem_on_stream(dest, source, bytes, pe, native(stream));
    }
    void put_signal_on(Handle stream, void *dest, const void *source, std::size_t bytes,
                       void *signal, std::uint64_t value, int op, int pe) override {
        rocshmem_putmem_signal_on_stream(dest, source, bytes, static_cast<std::uint64_t *>(signal),
                                         value, op, pe, native(stream));
    }
    void wait_on(Handle stream, void *signal, int comparison, std::uint64_t value) override {
        rocshmem_signal_wait_until_on_stream(static_cast<std::uint64_t *>(signal), comparison,
                                             value, native(stream));
    }
    void barrier_on(Handle stream, const Team &team, bool completes) override {
        if (team.handle == kTeamWorld) {
            completes ? rocshmem_barrier_all_on_stream(native(stream))
                      : rocshmem_sync_all_on_stream(native(stream));
        } else {
            completes ? rocshmem_barrier_on_stream(native(team), native(stream))
                      : rocshmem_team_sync_on_stream(native(team), native(stream));
        }
    }
    void alltoall_on(Handle stream, const Team &team, void *dest, const void *source,
                     std::size_t bytes) override {
        rocshmem_alltoallmem_on_stream(native(team), dest, source, bytes, native(stream));
    }
    void broadcast_on(Handle stream, const Team &team, void *dest, const void *source,
                      std::size_t bytes, int root) override {
        rocshmem_broadcastmem_on_stream(native(team), dest, source, bytes, root, native(stream));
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
        Note note;
    };

    template <class Step>
    void in_stages(std::size_t bytes, const Step &step) {
        std::lock_guard lock(stage_mutex_);
        for (std::size_t at = 0; at < bytes; at += kStageBytes) {
            step(at, std::min(bytes - at, kStageBytes));
        }
    }

    Scratch *scratch_;  // in device memory
    std::mutex stage_mutex_;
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
