// HIP on the host, with STAND_IN_GPUS devices. Queued work runs as late as it may: when something
// waits for it, or once it is so old that a peer which needs it must not wait longer.
#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "../launch.hpp"

namespace {

using Clock = std::chrono::steady_clock;
constexpr std::chrono::milliseconds kLatest{40};

struct Position {
    hipStream_t stream;
    std::size_t tasks;
};

struct Task {
    std::function<void()> kernel;
    std::vector<Position> after;
    Clock::time_point due;
};

// Guards every queue and the list of streams. Nothing here is destroyed, as threads still use it.
auto &queues = *new std::mutex;
auto &streams = *new std::vector<hipStream_t>;
thread_local hipError_t last_error = hipSuccess;
thread_local int current_device = 0;

}  // namespace

struct ihipStream_t {
    ihipStream_t(bool blocking, int queue) : is_blocking(blocking), hardware_queue(queue) {
        std::thread([this] { run_overdue_tasks(); }).detach();
    }

    // The waiting thread runs the tasks itself.
    void complete(std::size_t count) {
        while (completed < count) {
            const std::lock_guard one_at_a_time(running);
            if (completed >= count) return;
            std::unique_lock lock(queues);
            const Task task = std::move(tasks.front());
            tasks.pop_front();
            lock.unlock();
            for (const Position &earlier : task.after) earlier.stream->complete(earlier.tasks);
            task.kernel();
            ++completed;
        }
    }

    void run_overdue_tasks() {
        while (!is_destroyed) {
            std::this_thread::sleep_for(kLatest / 2);
            std::unique_lock lock(queues);
            const auto now = Clock::now();
            const auto early = [now](const Task &task) { return task.due > now; };
            const std::size_t count = queued - std::count_if(tasks.begin(), tasks.end(), early);
            lock.unlock();
            complete(count);
        }
    }

    const bool is_blocking;
    const int hardware_queue;
    std::deque<Task> tasks;
    std::mutex running;
    std::atomic<std::size_t> queued{0};
    std::atomic<std::size_t> completed{0};
    std::atomic<bool> is_destroyed{false};
};

namespace {

hipStream_t make_stream(bool is_blocking) {
    const std::lock_guard lock(queues);
    const char *limit = std::getenv("GPU_MAX_HW_QUEUES");
    const int hardware_queues = limit ? std::max(std::atoi(limit), 1) : 4;
    return streams.emplace_back(new ihipStream_t(is_blocking, streams.size() % hardware_queues));
}

hipStream_t resolve(hipStream_t stream) {
    static const hipStream_t null_stream = make_stream(true);
    return stream ? stream : null_stream;
}

int device_count() {
    const char *count = std::getenv("STAND_IN_GPUS");
    return count ? std::atoi(count) : 2;
}

bool is_device(int index) { return index >= 0 && index < device_count(); }

}  // namespace

// The null stream and the blocking streams wait for each other, as do those of one hardware queue.
void stand_in::launch(hipStream_t handle, int threads, std::function<void()> kernel) {
    if (threads <= 0) {
        last_error = hipErrorInvalidConfiguration;
        return;
    }
    const hipStream_t stream = resolve(handle);
    const hipStream_t null_stream = resolve(nullptr);
    Task task{std::move(kernel), {}, Clock::now() + kLatest};
    const std::lock_guard lock(queues);
    for (const hipStream_t other : streams) {
        const bool both_block = other != stream && other->is_blocking && stream->is_blocking;
        const bool share_a_queue =
            other != stream && other->hardware_queue == stream->hardware_queue;
        if (share_a_queue || (both_block && (stream == null_stream || other == null_stream))) {
            task.after.push_back({other, other->queued});
        }
    }
    stream->tasks.push_back(std::move(task));
    ++stream->queued;
}

const char *hipGetErrorString(hipError_t error) {
    if (error == hipErrorInvalidConfiguration) return "invalid configuration argument";
    if (error == hipErrorNotFound) return "named symbol not found";
    return error == hipErrorInvalidDevice ? "invalid device ordinal" : "invalid argument";
}

hipError_t hipGetLastError() { return std::exchange(last_error, hipSuccess); }
hipError_t hipPeekAtLastError() { return last_error; }

hipError_t hipRuntimeGetVersion(int *version) {
    *version = 0;
    return hipSuccess;
}

hipError_t hipGetDeviceCount(int *count) {
    *count = device_count();
    return hipSuccess;
}

hipError_t hipGetDevice(int *index) {
    *index = current_device;
    return hipSuccess;
}

hipError_t hipSetDevice(int index) {
    if (!is_device(index)) return hipErrorInvalidDevice;
    current_device = index;
    return hipSuccess;
}

hipError_t hipDeviceGetName(char *name, int length, int index) {
    std::snprintf(name, length, "stand-in");
    return is_device(index) ? hipSuccess : hipErrorInvalidDevice;
}

hipError_t hipDeviceGetPCIBusId(char *id, int length, int index) {
    std::snprintf(id, length, "0000:%02x:00.0", index + 1);
    return is_device(index) ? hipSuccess : hipErrorInvalidDevice;
}

hipError_t hipGetDeviceProperties(hipDeviceProp_t *properties, int index) {
    *properties = {stand_in::kMostThreads, "host:sramecc+:xnack-"};
    return is_device(index) ? hipSuccess : hipErrorInvalidDevice;
}

hipError_t hipDeviceSynchronize() {
    std::unique_lock lock(queues);
    const std::vector<hipStream_t> all = streams;
    lock.unlock();
    for (const hipStream_t stream : all) stream->complete(stream->queued);
    return hipSuccess;
}

hipError_t hipStreamCreateWithFlags(hipStream_t *stream, unsigned flags) {
    *stream = make_stream(flags != hipStreamNonBlocking);
    return hipSuccess;
}

hipError_t hipStreamDestroy(hipStream_t stream) {
    if (!stream) return hipErrorInvalidValue;
    hipStreamSynchronize(stream);
    stream->is_destroyed = true;
    return hipSuccess;
}

hipError_t hipStreamQuery(hipStream_t stream) {
    return resolve(stream)->completed == resolve(stream)->queued ? hipSuccess : hipErrorNotReady;
}

hipError_t hipStreamSynchronize(hipStream_t stream) {
    resolve(stream)->complete(resolve(stream)->queued);
    return hipSuccess;
}

hipError_t hipMalloc(void **address, std::size_t bytes) {
    *address = std::malloc(bytes);
    return *address ? hipSuccess : hipErrorInvalidValue;
}

hipError_t hipFree(void *address) {
    hipDeviceSynchronize();
    std::free(address);
    return hipSuccess;
}

hipError_t hipMemcpy(void *dest, const void *source, std::size_t bytes, hipMemcpyKind kind) {
    hipMemcpyAsync(dest, source, bytes, kind, nullptr);
    return hipStreamSynchronize(nullptr);
}

hipError_t hipMemcpyAsync(void *dest, const void *source, std::size_t bytes, hipMemcpyKind,
                          hipStream_t stream) {
    stand_in::launch(stream, 1, [=] { std::memmove(dest, source, bytes); });
    return hipSuccess;
}

hipError_t hipMemsetAsync(void *dest, int value, std::size_t bytes, hipStream_t stream) {
    stand_in::launch(stream, 1, [=] { std::memset(dest, value, bytes); });
    return hipSuccess;
}
