// The running job: its transport, and the records that arguments are checked against. The GIL
// guards all of it.
#pragma once

#include <memory>
#include <vector>

#include "binding/job/allocations.hpp"
#include "binding/python/arguments.hpp"
#include "interface/transport.hpp"

namespace rocshmem4py {

struct Stats {
    std::uint64_t puts, put_bytes, gets, get_bytes, atomics, waits, collectives;
};

enum class Access { read, write };

class Job {
public:
    explicit Job(std::unique_ptr<Transport> opened);

    // Throws unless a job is running. Reading an argument can run Python code, which can end the
    // job, so callers read theirs first.
    static Job &current() {
        if (!running_) refuse_call();
        return *running_;
    }

    // Throws unless a job is running with all its PEs.
    static Job &healthy() {
        Job &job = current();
        job.transport->check_peers();
        return job;
    }

    // The job, if a glance shows that plain loads and stores may reach this symmetric range.
    // Otherwise the call takes the full checks, which also say what is wrong.
    static Job *if_plainly_reaches(long address, long bytes, long pe) {
        Job *job = running_;
        if (!job || (address | bytes | pe) < 0) return nullptr;
        const Transport &transport = *job->transport;
        const bool is_plain = transport.direct && pe < transport.size && !transport.has_lost_a_pe();
        return is_plain && job->allocations.is_in_recent_block(address, bytes) ? job : nullptr;
    }

    bool is_plainly_local(long address, long bytes) const {
        if (address < static_cast<long>(kLowestAddress)) return false;
        return !allocations.spans(reinterpret_cast<void *>(address)) ||
               allocations.is_in_recent_block(address, bytes);
    }

    static bool is_running() { return running_ != nullptr; }
    // Whoever holds this keeps the heap mapped. Null if no job is running.
    static std::shared_ptr<Job> share();

    static void start(const Plugin &plugin, const Options &options);
    static void finalize();
    // Ends this PE's part without waiting for the others.
    static void leave(Departure departure);
    static void before_exit(Departure departure);

    void check_pe(int pe) const {
        if (pe < 0 || pe >= transport->size) {
            fail(Cause::rank, "pe ", pe, " is not in this job, whose PEs are 0 to ",
                 transport->size - 1);
        }
    }

    const Allocations::Block &check_symmetric(const Region &region, std::size_t bytes,
                                              Access access) {
        check_extent(region, bytes, access);
        return allocations.require(region.address, bytes, region.name);
    }

    // The local side of a transfer can be anywhere, but in the heap it must be live.
    void check_local(const Region &region, std::size_t bytes, Access access) {
        check_extent(region, bytes, access);
        if (region.place == Region::Place::device && !device) refuse_device_memory(region);
        check_local_range(region.address, bytes, region.name);
    }

    void check_local_range(const char *address, std::size_t bytes, const char *name) {
        if (bytes == 0) return;
        if (allocations.spans(address) && (!device || allocations.knows(address))) {
            allocations.require(address, bytes, name);
        } else if (reinterpret_cast<std::uintptr_t>(address) < kLowestAddress) {
            fail(Cause::address, name, " ", reinterpret_cast<std::uintptr_t>(address),
                 " is not a valid address");
        }
    }

    void check_word(const Region &region, Element element, Access access) {
        region.require_element(element);
        check_symmetric(region, element.bytes, access);
        if (reinterpret_cast<std::uintptr_t>(region.address) & (element.bytes - 1)) {
            fail(Cause::address, region.name, " ", static_cast<const void *>(region.address),
                 " is misaligned: it must be a multiple of ", element.bytes);
        }
    }

    // The device that should queue a stream operation, or null if it is to run now.
    Device *stream_device(Handle stream) const;
    Device &require_device(const char *call) const;

    Team team(Handle handle) const;

    // Move private host memory, whatever memory the heap is in. They are called without the GIL.
    void put_from_host(void *dest, const void *source, std::size_t bytes, int pe);
    void get_to_host(void *dest, const void *source, std::size_t bytes, int pe);

    const std::unique_ptr<Transport> transport;
    Device *const device;
    Allocations allocations;
    std::vector<Team> teams;            // the world, then the others as they were made
    std::vector<Signature> signatures;  // of the latest collective
    Stats stats{};
    int calls_without_gil = 0;
    bool in_collective = false;

private:
    static constexpr std::uintptr_t kLowestAddress = 4096;

    static void check_extent(const Region &region, std::size_t bytes, Access access) {
        region.require_bytes(bytes);
        if (access == Access::write && region.read_only) {
            fail(Cause::value, region.name, " is read-only");
        }
    }

    [[noreturn]] static void refuse_call();
    [[noreturn]] static void refuse_device_memory(const Region &region);

    static inline Job *running_ = nullptr;
};

// Releases the GIL for a call that may wait. The job cannot be finalized meanwhile.
class WithoutGil {
public:
    explicit WithoutGil(Job &job, bool release = true) : job_(job) {
        if (!release) return;
        ++job_.calls_without_gil;
        state_ = PyEval_SaveThread();
    }
    WithoutGil(const WithoutGil &) = delete;
    WithoutGil &operator=(const WithoutGil &) = delete;
    ~WithoutGil() {
        if (!state_) return;
        restore_thread(state_);
        --job_.calls_without_gil;
    }

private:
    Job &job_;
    PyThreadState *state_ = nullptr;
};

}  // namespace rocshmem4py
