// Events, and waits on words of device memory.
#include "runtime/api/objects.h"
#include "runtime/base/settings.h"
#include "runtime/device/memory.h"

namespace aclsim {
namespace {

struct Event {
    int device;
    uint32_t flags;
    const void *word = nullptr;  // external events only
    std::shared_ptr<Mark> mark = nullptr;
    std::weak_ptr<Graph> graph = {};
    size_t record = 0;

    // The capture under way in which it was last recorded.
    std::shared_ptr<Graph> capture() const {
        const auto found = graph.lock();
        return found && objects().captures.count(found) ? found : nullptr;
    }
};

Handles<Event> &events() {
    static auto &handles = *new Handles<Event>("event", ACL_ERROR_RT_INVALID_HANDLE);
    return handles;
}

std::shared_ptr<Mark> mark_for_host(void *handle) {
    const auto event = events().at(handle);
    require(!event->capture() || planted(Fault::accept_captured_event, event->device),
            ACL_ERROR_RT_EVENT_CAPTURED, "the event was recorded in a capture that is under way");
    require(!event->word, ACL_ERROR_RT_FEATURE_NOT_SUPPORT,
            "the host cannot observe an external event");
    return event->mark;
}

std::chrono::steady_clock::time_point time_of(void *handle) {
    const auto mark = mark_for_host(handle);
    require(events().at(handle)->flags & ACL_EVENT_TIME_LINE, ACL_ERROR_RT_PARAM_INVALID,
            "the event was created without timing");
    require(mark && !mark->outstanding(), ACL_ERROR_RT_EVENT_TIMESTAMP_INVALID,
            "the event has not completed");
    return mark->time;
}

bool is_complete(void *handle, Lock &lock) {
    const auto mark = mark_for_host(handle);
    if (!mark || planted(Fault::early_query, mark->device)) return true;
    const auto position = mark->outstanding();
    if (position && !scheduler().poll(*position, mark->polls, lock)) return false;
    scheduler().host_has_seen(mark->clock);
    return true;
}

void require_outside_group(const Stream &stream) {
    require(!stream.open_group && !stream.updated_group, ACL_ERROR_STREAM_TASK_GROUP_INTR,
            "a task group may hold only kernels and copies");
}

// Waiting on a captured event is what draws a stream into the capture.
void wait_in_capture(Stream &stream, const Event &event, const std::shared_ptr<Graph> &graph) {
    require(!stream.is_default, ACL_ERROR_RT_STREAM_CAPTURE_IMPLICIT,
            "the default stream cannot be captured");
    try {
        require(stream.device() == graph->device, ACL_ERROR_RT_STREAM_CONTEXT,
                "a capture cannot span cards");
        require(!stream.capture || stream.capture == graph, ACL_ERROR_STREAM_CAPTURE_CONFLICT,
                "the event belongs to another capture");
        if (!stream.capture) stream.lane = graph->add_lane(*stream.queue);
    } catch (const Failure &) {
        graph->state = Graph::State::invalidated;
        if (stream.capture) stream.capture->state = Graph::State::invalidated;
        throw;
    }
    stream.capture = graph;
    require_valid_capture(stream);
    graph->add_wait(stream.lane, event.record);
}

int create_event(const char *call, void **handle, uint32_t flags) {
    return enter(call, [&] {
        require(!(flags & ACL_EVENT_IPC), ACL_ERROR_RT_FEATURE_NOT_SUPPORT,
                "events shared between processes are not modelled");
        void *&result = output(handle);
        const auto event = std::make_shared<Event>(Event{current_device(), flags});
        if (flags & ACL_EVENT_EXTERNAL) {
            event->word =
                reinterpret_cast<void *>(memory().allocate(event->device, sizeof(uint64_t)).begin);
        }
        result = events().add(event);
    });
}

int synchronize_event(const char *call, void *handle, int timeout_ms) {
    return enter(call, [&](Lock &lock) {
        const auto mark = mark_for_host(handle);
        if (!mark || planted(Fault::early_event_sync, mark->device)) return;
        if (const auto position = mark->outstanding()) {
            require(scheduler().wait_for({*position}, lock, deadline_after(timeout_ms)),
                    ACL_ERROR_RT_EVENT_SYNC_TIMEOUT, "the time ran out");
        }
        scheduler().host_has_seen(mark->clock);
        scheduler().raise_failure(mark->device);
    });
}

}  // namespace

ACL_API int aclrtCreateEvent(void **handle) {
    return create_event(__func__, handle, ACL_EVENT_TIME_LINE);
}

ACL_API int aclrtCreateEventWithFlag(void **handle, uint32_t flags) {
    return create_event(__func__, handle, flags);
}

ACL_API int aclrtCreateEventExWithFlag(void **handle, uint32_t flags) {
    return create_event(__func__, handle, flags);
}

ACL_API int aclrtDestroyEvent(void *handle) {
    return enter(__func__, [&, call = __func__] {
        if (const void *word = events().at(handle)->word)
            memory().release(*memory().find(word), call);
        events().remove(handle);
    });
}

ACL_API int aclrtRecordEvent(void *handle, void *stream_handle) {
    return enter(__func__, [&](Lock &lock) {
        const auto event = events().at(handle);
        const auto stream = stream_at(stream_handle);
        require_outside_group(*stream);
        if (event->word) return submit(*stream, make_word_write(event->word, 1), lock);
        event->graph = stream->capture;
        if (stream->capture) {
            require_valid_capture(*stream);
            event->record = stream->capture->add_record(stream->lane);
        } else if (!event->mark || !planted(Fault::stale_event, event->device)) {
            event->mark = issue_mark(*stream->queue);
            scheduler().advance(lock);
        }
    });
}

ACL_API int aclrtStreamWaitEvent(void *stream_handle, void *handle) {
    return enter(__func__, [&](Lock &lock) {
        const auto event = events().at(handle);
        const auto stream = stream_at(stream_handle);
        require_outside_group(*stream);
        if (event->word) {
            submit(*stream, make_word_wait(event->word, 1, ACL_STREAM_WAIT_VALUE_EQ, nullptr),
                   lock);
        } else if (const auto graph = event->capture()) {
            wait_in_capture(*stream, *event, graph);
        } else if (stream->capture) {
            require(!event->mark || planted(Fault::accept_outside_event, event->device),
                    ACL_ERROR_RT_CAPTURE_DEPENDENCY, "the event was recorded outside this capture");
        } else if (event->mark && !planted(Fault::drop_wait, stream->device())) {
            issue_wait(*stream->queue, event->mark);
            scheduler().advance(lock);
        }
    });
}

ACL_API int aclrtResetEvent(void *handle, void *stream) {
    return enter(__func__, [&](Lock &lock) {
        const auto event = events().at(handle);
        if (event->word) submit(*stream_at(stream), make_word_write(event->word, 0), lock);
        event->mark = nullptr;
    });
}

ACL_API int aclrtSynchronizeEvent(void *handle) { return synchronize_event(__func__, handle, -1); }

ACL_API int aclrtSynchronizeEventWithTimeout(void *handle, int32_t timeout_ms) {
    return synchronize_event(__func__, handle, timeout_ms);
}

ACL_API int aclrtQueryEventStatus(void *handle, int *status) {
    return enter(__func__, [&](Lock &lock) {
        output(status) = is_complete(handle, lock) ? ACL_EVENT_RECORDED_STATUS_COMPLETE
                                                   : ACL_EVENT_RECORDED_STATUS_NOT_READY;
    });
}

ACL_API int aclrtQueryEventWaitStatus(void *handle, int *status) {
    return enter(__func__, [&](Lock &lock) {
        output(status) = is_complete(handle, lock) ? ACL_EVENT_WAIT_STATUS_COMPLETE
                                                   : ACL_EVENT_WAIT_STATUS_NOT_READY;
    });
}

ACL_API int aclrtEventElapsedTime(float *milliseconds, void *start, void *end) {
    return enter(__func__, [&] {
        output(milliseconds) =
            std::chrono::duration<float, std::milli>(time_of(end) - time_of(start)).count();
    });
}

ACL_API int aclrtEventGetTimestamp(void *handle, uint64_t *microseconds) {
    return enter(__func__, [&] {
        output(microseconds) = time_of(handle).time_since_epoch() / std::chrono::microseconds(1);
    });
}

ACL_API int aclrtValueWrite(void *word, uint64_t value, uint32_t, void *stream) {
    return enter(__func__, [&](Lock &lock) {
        submit(*stream_at(stream), make_word_write(word, value), lock);
    });
}

ACL_API int aclrtValueWait(void *word, uint64_t value, uint32_t comparison, void *stream) {
    const char *call_site = aclsimCallSite();
    return enter(__func__, [&](Lock &lock) {
        submit(*stream_at(stream), make_word_wait(word, value, comparison, call_site), lock);
    });
}

}  // namespace aclsim
