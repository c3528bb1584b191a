// What the shm and mpi transports share: a heap in host memory, and a watcher thread.
#pragma once

#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>

#include <cerrno>
#include <condition_variable>
#include <cstring>
#include <mutex>

#include "interface/transport.hpp"

namespace rocshmem4py {

// Heaps start on this boundary, so an aligned offset is an aligned address on every PE.
constexpr std::size_t kHeapAlignment = std::size_t{2} << 20;

constexpr std::size_t round_up(std::size_t value, std::size_t step) {
    return (value + step - 1) / step * step;
}

// A mapping of a file, or of private memory when the descriptor is -1. Pages cost nothing until
// they are touched.
class Mapping {
public:
    Mapping(std::size_t bytes, int descriptor) : reserved_bytes_(bytes + kHeapAlignment) {
        reserved_ = mmap(nullptr, reserved_bytes_, PROT_NONE, kPrivate, -1, 0);
        if (reserved_ == MAP_FAILED) refuse(bytes, errno);
        base = reinterpret_cast<char *>(
            round_up(reinterpret_cast<std::uintptr_t>(reserved_), kHeapAlignment));
        const int flags = MAP_FIXED | (descriptor < 0 ? kPrivate : MAP_SHARED);
        if (mmap(base, bytes, PROT_READ | PROT_WRITE, flags, descriptor, 0) == MAP_FAILED) {
            const int error = errno;
            munmap(reserved_, reserved_bytes_);
            refuse(bytes, error);
        }
        // A core dump would otherwise touch, and write out, every PE's whole heap.
        madvise(base, bytes, MADV_DONTDUMP);
    }
    Mapping(const Mapping &) = delete;
    Mapping &operator=(const Mapping &) = delete;
    ~Mapping() { munmap(reserved_, reserved_bytes_); }

    // Makes this a second view of shared pages, which lasts when their first one is unmapped.
    bool mirror(void *shared, std::size_t bytes) {
        if (mremap(shared, 0, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, base) == MAP_FAILED)
            return false;
        madvise(shared, bytes, MADV_DONTDUMP);
        madvise(base, bytes, MADV_DONTDUMP);
        return true;
    }

    void make_private(std::size_t bytes) {
        if (mmap(base, bytes, PROT_READ | PROT_WRITE, MAP_FIXED | kPrivate, -1, 0) == MAP_FAILED) {
            refuse(bytes, errno);
        }
        madvise(base, bytes, MADV_DONTDUMP);
    }

    char *base;

private:
    static constexpr int kPrivate = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;

    [[noreturn]] static void refuse(std::size_t bytes, int error) {
        fail(Cause::heap, "cannot map ", bytes, " bytes for the symmetric heap (",
             std::strerror(error), "): lower ROCSHMEM_HEAP_SIZE");
    }

    void *reserved_;
    std::size_t reserved_bytes_;
};

// Runs a task at intervals on a thread that never needs the GIL.
class Watcher {
public:
    ~Watcher() { stop(); }

    void start(Backoff::Duration interval, std::function<void()> task) {
        // Signals belong to Python's threads.
        sigset_t all, previous;
        sigfillset(&all);
        pthread_sigmask(SIG_SETMASK, &all, &previous);
        thread_ = std::thread([this, interval, task] {
            std::unique_lock lock(mutex_);
            while (!stop_.wait_for(lock, interval, [this] { return stopping_; })) task();
        });
        pthread_sigmask(SIG_SETMASK, &previous, nullptr);
    }

    void stop() {
        if (!thread_.joinable()) return;
        {
            std::lock_guard lock(mutex_);
            stopping_ = true;
        }
        stop_.notify_one();
        thread_.join();
    }

private:
    std::mutex mutex_;
    std::condition_variable stop_;
    bool stopping_ = false;
    std::thread thread_;
};

class HostTransport : public Transport {
public:
    explicit HostTransport(const Options &options)
        : Transport(options), heap_bytes_(options.heap_bytes) {}

    // First fit. Every PE makes the same calls, so every PE gets the same offset.
    void *allocate(std::size_t alignment, std::size_t bytes, bool zeroed) override {
        if (alignment > kHeapAlignment) {
            fail(Cause::heap, "alignment ", alignment, " is above the limit of ", kHeapAlignment);
        }
        if (bytes > heap_bytes_) return nullptr;
        alignment = std::max(alignment, kCacheLine);
        std::size_t offset = 0;
        for (const auto &[start, end] : blocks_) {
            if (offset + bytes <= start) break;
            offset = round_up(end, alignment);
        }
        if (offset + bytes > heap_bytes_) return nullptr;
        blocks_[offset] = offset + bytes;
        // What lies above the high-water mark is still zero, and is better left untouched.
        if (zeroed && offset < high_water_) {
            std::memset(heap_ + offset, 0, std::min(bytes, high_water_ - offset));
        }
        high_water_ = std::max(high_water_, offset + bytes);
        return heap_ + offset;
    }

    void release(void *address) override { blocks_.erase(offset_of(address)); }

    // Any host memory can be the local side of a transfer, so registering only keeps the books.
    int register_buffer(void *address, std::size_t bytes) override {
        const auto start = reinterpret_cast<std::uintptr_t>(address);
        const std::uintptr_t end = start + bytes;
        if (start == 0 || end <= start) return 1;
        const auto after = registered_.lower_bound(end);
        if (after != registered_.begin() && std::prev(after)->second > start) return 1;
        registered_[start] = end;
        return 0;
    }

    int unregister_buffer(void *address) override {
        return registered_.erase(reinterpret_cast<std::uintptr_t>(address)) ? 0 : 1;
    }

    void unregister_buffers() override { registered_.clear(); }

    // PEs meet in pairs, so a team needs no state beyond its members.
    int split(const Team &parent, const Split &split, Handle *handle) override {
        const Team members{split.start, split.stride, split.size, kTeamInvalid};
        if (members.index_of(parent.index_of(rank)) >= 0) *handle = ++last_team_;
        return 0;
    }

    void destroy(const Team &) override {}

protected:
    static constexpr std::size_t kCacheLine = 64;
    static constexpr int kAnyPe = -1;

    std::size_t offset_of(const void *address) const {
        return static_cast<const char *>(address) - heap_;
    }

    // Whether the PE has exited in good order, but without finalizing.
    virtual bool has_left(int pe) const = 0;

    // Throws if a wait on the PE is hopeless. Its last write may have raced with its departure,
    // so `ready` gets one more look.
    template <class Ready>
    void check_awaited(int awaited, const Ready &ready) {
        const int first = awaited == kAnyPe ? 0 : awaited;
        const int last = awaited == kAnyPe ? size - 1 : awaited;
        for (int pe = first; pe <= last; ++pe) {
            if (has_left(pe) && !ready()) record({static_cast<std::int16_t>(pe), Departure::left});
        }
        if (loss.load().departure != Departure::none && !ready()) check_peers();
    }

    // The loss to tell the others of: what brought this PE down, or else this PE itself.
    Loss root_cause(Departure departure) {
        record({static_cast<std::int16_t>(rank), departure});
        return loss.load();
    }

    char *heap_ = nullptr;
    std::size_t heap_bytes_;
    std::size_t high_water_ = 0;

private:
    std::map<std::size_t, std::size_t> blocks_;            // start to end
    std::map<std::uintptr_t, std::uintptr_t> registered_;  // start to end
    Handle last_team_ = 0;
};

}  // namespace rocshmem4py
