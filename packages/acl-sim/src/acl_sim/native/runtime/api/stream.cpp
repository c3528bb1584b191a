// Streams: creating them, giving them work, and waiting for it.
#include "runtime/api/objects.h"
#include "runtime/base/python.h"
#include "runtime/base/settings.h"
#include "runtime/device/work.h"

namespace aclsim {
namespace {

std::shared_ptr<Stream> new_stream(const Context &context) {
    const auto queue = std::make_shared<Queue>(context.device, true);
    return std::make_shared<Stream>(Stream{queue, context.handle});
}

int destroy_stream(const char *call, void *handle, bool waits) {
    return enter(call, [&](Lock &lock) {
        const auto stream = objects().streams.at(handle);
        require_not_capturing(*stream);
        require_current_context(*stream);
        if (waits) {
            synchronize(*stream, lock);
        } else {
            scheduler().try_to_reach({stream->queue->end()}, lock, HostCode::leave);
        }
        objects().streams.at(handle);  // another thread may have destroyed it meanwhile
        objects().streams.remove(handle);
        scheduler().close_queue(*stream->queue);
    });
}

int synchronize_device(const char *call, int timeout_ms) {
    return enter(call, [&](Lock &lock) {
        require_valid_timeout(timeout_ms);
        const int device = current_device();
        void *const context = current_context().handle;
        std::vector<std::shared_ptr<Queue>> queues;
        std::set<std::shared_ptr<Queue>> of_other_contexts;
        for (const auto &[handle, stream] : objects().streams) {
            if (stream->context != context) {
                of_other_contexts.insert(stream->queue);
                continue;
            }
            if (!planted(Fault::accept_sync, device)) require_not_capturing(*stream);
            queues.push_back(stream->queue);
        }
        std::vector<Position> work;
        for (const Position &end : scheduler().all_work(device)) {
            if (!of_other_contexts.count(end.queue)) work.push_back(end);
        }
        if (!work.empty() && planted(Fault::partial_device_sync, device)) work.resize(1);
        require(scheduler().wait_for(work, lock, deadline_after(timeout_ms)),
                ACL_ERROR_RT_STREAM_SYNC_TIMEOUT, "the time ran out");
        Clock all;
        for (const auto &queue : queues) all.join(queue->clock);
        scheduler().host_has_seen(all);
        scheduler().raise_failure(device);
    });
}

// The first kernel beyond the group's count is refused, and those before it stay.
void add_to_update(Stream &stream, std::shared_ptr<Action> kernel) {
    require_feature(settings().features.task_updates, "task updates");
    require(stream.device() == stream.updated_group->device, ACL_ERROR_RT_INTERNAL_ERROR,
            "the task group is on another card");
    const size_t count = TaskGroup::count(stream.replacements) + kernel->kernel_count();
    if (count > stream.updated_group->kernel_count()) {
        fail(ACL_ERROR_RT_INTERNAL_ERROR, "the update launches ", count,
             " kernels, but the task group holds ", stream.updated_group->kernel_count());
    }
    stream.replacements.push_back(std::move(kernel));
}

// Only the lowest bit counts, and one stream's choice holds for all of its context.
void set_failure_mode(void *handle, uint64_t mode) {
    const auto stream = stream_at(handle);
    const bool stops = mode & ACL_STOP_ON_FAILURE;
    current_context();
    if (stops == stream->stops_on_failure) return;
    require(stops, ACL_ERROR_RT_FEATURE_NOT_SUPPORT,
            "a stream that stops on failure cannot be made to continue");
    require_current_context(*stream);
    stream->stops_on_failure = true;
    if (!settings().lenient) scheduler().stop_on_failure(stream->device());
}

}  // namespace

std::shared_ptr<Stream> stream_at(void *handle) {
    if (handle) return objects().streams.at(handle);
    auto &stream = current_context().default_stream;
    if (!stream) {
        stream = new_stream(current_context());
        stream->is_default = true;
        objects().streams.add(stream);
    }
    return stream;
}

std::shared_ptr<Stream> working_stream_at(void *handle) {
    auto stream = stream_at(handle);
    require_current_context(*stream);
    scheduler().require_not_stopped(stream->device());
    return stream;
}

void require_valid_timeout(int timeout_ms) {
    require(timeout_ms > 0 || timeout_ms == -1, ACL_ERROR_RT_PARAM_INVALID,
            "a timeout is positive, or -1 for none");
}

void require_not_capturing(const Stream &stream) {
    require(!stream.capture, ACL_ERROR_RT_STREAM_CAPTURED,
            "a stream that it concerns is being captured");
}

void submit(Stream &stream, std::shared_ptr<Action> action, Lock &lock) {
    require_task_groups_allow(stream, action->kernel_count() > 0);
    if (stream.updated_group) return add_to_update(stream, std::move(action));
    if (!stream.capture) {
        // Whoever launches a Python kernel from Python can run such kernels too.
        const bool runs_host_code =
            action->is_host_code() && action->kernel_count() > 0 && may_take_the_gil();
        const HostCode host_code = runs_host_code ? HostCode::run : HostCode::leave;
        scheduler().issue(*stream.queue, std::move(action));
        return scheduler().advance(*stream.queue, lock, host_code);
    }
    if (stream.open_group) action = stream.open_group->add(std::move(action));
    stream.capture->add_task(stream.lane, std::move(action));
}

void synchronize(Stream &stream, Lock &lock, int timeout_ms) {
    require_valid_timeout(timeout_ms);
    if (!planted(Fault::accept_sync, stream.device())) require_not_capturing(stream);
    current_context();  // any will do
    Position end = stream.queue->end();
    if (!end.is_reached() && planted(Fault::early_stream_sync, stream.device())) --end.count;
    require(scheduler().wait_for({end}, lock, deadline_after(timeout_ms)),
            ACL_ERROR_RT_STREAM_SYNC_TIMEOUT, "the time ran out");
    scheduler().host_has_seen(stream.queue->clock);
    scheduler().raise_failure(stream.device());
}

ACL_API int aclrtCreateStreamWithConfig(void **handle, uint32_t, uint32_t) {
    return enter(__func__, [&] {
        void *&result = output(handle);
        result = objects().streams.add(new_stream(current_context()));
    });
}

ACL_API int aclrtCreateStream(void **handle) { return aclrtCreateStreamWithConfig(handle, 0, 0); }

ACL_API int aclrtDestroyStream(void *handle) { return destroy_stream(__func__, handle, true); }

ACL_API int aclrtDestroyStreamForce(void *handle) {
    return destroy_stream(__func__, handle, false);
}

ACL_API int aclrtSetStreamFailureMode(void *handle, uint64_t mode) {
    return enter(__func__, [&] { set_failure_mode(handle, mode); });
}

// The other attributes tag a stream for the profiler, or choose its priority: no order is promised.
ACL_API int aclrtSetStreamAttribute(void *handle, int attribute, uint64_t *value) {
    return enter(__func__, [&] {
        stream_at(handle);
        require_given(value, "the value");
        if (attribute == ACL_STREAM_ATTR_FAILURE_MODE) set_failure_mode(handle, *value);
    });
}

ACL_API int aclrtSetStreamOverflowSwitch(void *handle, uint32_t flag) {
    return enter(__func__, [&] {
        const auto stream = stream_at(handle);
        require(flag <= 1, ACL_ERROR_RT_PARAM_INVALID, "the switch is 0 or 1");
        require_not_capturing(*stream);
        require_current_context(*stream);
        stream->overflow_switch = flag;
    });
}

ACL_API int aclrtGetStreamOverflowSwitch(void *handle, uint32_t *flag) {
    return enter(__func__, [&] {
        uint32_t &result = output(flag);
        const auto stream = stream_at(handle);
        require_current_context(*stream);
        result = stream->overflow_switch;
    });
}

ACL_API int aclrtStreamGetId(void *handle, int32_t *id) {
    return enter(__func__, [&] { output(id) = stream_at(handle)->queue->slot; });
}

ACL_API int aclrtSynchronizeStreamWithTimeout(void *handle, int32_t timeout_ms) {
    return enter(__func__, [&](Lock &lock) { synchronize(*stream_at(handle), lock, timeout_ms); });
}

ACL_API int aclrtSynchronizeStream(void *handle) {
    return enter(__func__, [&](Lock &lock) { synchronize(*stream_at(handle), lock); });
}

ACL_API int aclrtSynchronizeDeviceWithTimeout(int32_t timeout_ms) {
    return synchronize_device(__func__, timeout_ms);
}

ACL_API int aclrtSynchronizeDevice() { return synchronize_device(__func__, -1); }

ACL_API int aclrtStreamQuery(void *handle, int *status) {
    return enter(__func__, [&](Lock &lock) {
        int &result = output(status);
        const auto stream = stream_at(handle);
        require_not_capturing(*stream);
        current_context();  // any will do
        const Position end = stream->queue->end();
        if (stream->queue->finished >= stream->polled_at) stream->polls = 0;
        stream->polled_at = end.count;
        const bool is_idle = scheduler().poll(end, stream->polls, lock);
        scheduler().require_not_stopped(stream->device());
        if (is_idle) scheduler().host_has_seen(stream->queue->clock);
        result = is_idle ? ACL_STREAM_STATUS_COMPLETE : ACL_STREAM_STATUS_NOT_READY;
    });
}

ACL_API int aclsimLaunch(const aclsimKernel *kernel, void *handle) {
    return enter(kernel->name, [&](Lock &lock) {
        const auto work = make_kernel(*kernel);
        submit(*working_stream_at(handle), work, lock);
    });
}

}  // namespace aclsim
