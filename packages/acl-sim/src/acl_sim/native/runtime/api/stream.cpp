// Streams: creating them, giving them work, and waiting for it.
#include "runtime/api/objects.h"
#include "runtime/base/settings.h"
#include "runtime/device/work.h"

namespace aclsim {
namespace {

std::shared_ptr<Stream> new_stream(int device) {
    return std::make_shared<Stream>(Stream{std::make_shared<Queue>(device, "")});
}

int destroy_stream(const char *call, void *handle, bool waits) {
    return enter(call, [&](Lock &lock) {
        const auto stream = objects().streams.at(handle);
        require_not_capturing(*stream);
        if (waits) {
            synchronize(*stream, lock);
        } else {
            scheduler().try_to_reach({stream->queue->end()}, lock, false);
        }
        objects().streams.at(handle);  // another thread may have destroyed it meanwhile
        objects().streams.remove(handle);
        scheduler().close_queue(*stream->queue);
    });
}

int synchronize_device(const char *call, int timeout_ms) {
    return enter(call, [&](Lock &lock) {
        const int device = current_device();
        std::vector<std::shared_ptr<Queue>> queues;
        for (const auto &[handle, stream] : objects().streams) {
            if (stream->device() != device) continue;
            if (!planted(Fault::accept_sync, device)) require_not_capturing(*stream);
            queues.push_back(stream->queue);
        }
        auto work = scheduler().all_work(device);
        if (!work.empty() && planted(Fault::partial_device_sync, device)) work.resize(1);
        require(scheduler().wait_for(work, lock, deadline_after(timeout_ms)),
                ACL_ERROR_RT_STREAM_SYNC_TIMEOUT, "the time ran out");
        Clock all;
        for (const auto &queue : queues) all.join(queue->clock);
        scheduler().host_has_seen(all);
        scheduler().raise_failure(device);
    });
}

}  // namespace

std::shared_ptr<Stream> stream_at(void *handle) {
    if (handle) return objects().streams.at(handle);
    auto &stream = card_at(current_device()).default_stream;
    if (!stream) {
        stream = new_stream(current_device());
        stream->is_default = true;
        objects().streams.add(stream);
    }
    return stream;
}

void require_not_capturing(const Stream &stream) {
    require(!stream.capture, ACL_ERROR_RT_STREAM_CAPTURED,
            "a stream that it concerns is being captured");
}

void submit(Stream &stream, std::shared_ptr<Action> action, Lock &lock) {
    if (stream.updated_group) return stream.replacements.push_back(std::move(action));
    if (!stream.capture) {
        scheduler().issue(*stream.queue, std::move(action));
        return scheduler().advance(lock);
    }
    require_valid_capture(stream);
    if (stream.open_group) {
        require(dynamic_cast<Work *>(action.get()), ACL_ERROR_STREAM_TASK_GROUP_INTR,
                "a task group may hold only kernels and copies");
        action = stream.open_group->tasks.emplace_back(std::make_shared<Replaceable>(action));
    }
    stream.capture->add_task(stream.lane, std::move(action));
}

void synchronize(Stream &stream, Lock &lock, int timeout_ms) {
    if (!planted(Fault::accept_sync, stream.device())) require_not_capturing(stream);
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
        result = objects().streams.add(new_stream(current_device()));
    });
}

ACL_API int aclrtCreateStream(void **handle) { return aclrtCreateStreamWithConfig(handle, 0, 0); }

ACL_API int aclrtDestroyStream(void *handle) { return destroy_stream(__func__, handle, true); }

ACL_API int aclrtDestroyStreamForce(void *handle) {
    return destroy_stream(__func__, handle, false);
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
        const auto stream = stream_at(handle);
        require_not_capturing(*stream);
        const Position end = stream->queue->end();
        if (stream->queue->finished >= stream->polled_at) stream->polls = 0;
        stream->polled_at = end.count;
        const bool is_idle = scheduler().poll(end, stream->polls, lock);
        if (is_idle) scheduler().host_has_seen(stream->queue->clock);
        output(status) = is_idle ? ACL_STREAM_STATUS_COMPLETE : ACL_STREAM_STATUS_NOT_READY;
    });
}

ACL_API int aclsimLaunch(const aclsimKernel *kernel, void *handle) {
    return enter(kernel->name, [&](Lock &lock) {
        const auto work = make_kernel(*kernel);
        submit(*stream_at(handle), work, lock);
    });
}

}  // namespace aclsim
