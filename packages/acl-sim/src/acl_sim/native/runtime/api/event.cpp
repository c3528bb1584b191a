// Events, and waits on words of device memory.
#include <cstdio>
#include <cstring>
#include <utility>

#include "runtime/api/objects.h"
#include "runtime/base/settings.h"
#include "runtime/device/memory.h"
#include "runtime/device/sharing.h"

namespace aclsim {
namespace {

// The runtime's own bit for an event that streams can wait for, which aclrtCreateEvent sets.
constexpr uint32_t default_sync_flag = 4;
constexpr uint32_t ordinary_flags =
    ACL_EVENT_SYNC | ACL_EVENT_CAPTURE_STREAM_PROGRESS | default_sync_flag | ACL_EVENT_TIME_LINE;
constexpr size_t destroyed_events_remembered = 4096;

struct Event {
    int device;
    uint32_t flags;
    bool is_extended;            // made by aclrtCreateEventExWithFlag
    const void *word = nullptr;  // external events only
    std::shared_ptr<Mark> mark = nullptr;
    uint64_t record_number = 0;
    std::weak_ptr<Graph> graph = {};
    size_t record = 0;
    std::shared_ptr<SharedEvent> shared = nullptr;

    bool can_be_waited_for() const {
        return flags & (ACL_EVENT_SYNC | default_sync_flag | ACL_EVENT_EXTERNAL | ACL_EVENT_IPC);
    }
    bool is_recorded_elsewhere() const { return shared && !shared->was_last_recorded_here(); }

    // The capture under way in which it was last recorded.
    std::shared_ptr<Graph> capture() const {
        const auto found = graph.lock();
        return found && objects().captures.count(found) ? found : nullptr;
    }
};

uint64_t records_made = 0;

Handles<Event> &events() {
    static auto &handles = *new Handles<Event>("event", ACL_ERROR_RT_INVALID_HANDLE);
    return handles;
}

struct DestroyedEvent {
    void *handle;
    std::thread::id destroyer;
    std::shared_ptr<Event> event;
};

std::deque<DestroyedEvent> &destroyed_events() {
    static auto &latest = *new std::deque<DestroyedEvent>;
    return latest;
}

// torch_npu has a task queue for each card, and one may destroy an event while the other still
// holds a wait for it. CANN 9.0 does not check the handle, and keeps the event until its record is
// done.
std::shared_ptr<Event> event_to_wait_for(void *handle, const Stream &stream) {
    if (events().contains(handle)) return events().at(handle);
    for (const DestroyedEvent &destroyed : destroyed_events()) {
        if (destroyed.handle != handle || destroyed.event->device == stream.device()) continue;
        if (destroyed.destroyer == std::this_thread::get_id()) continue;
        static bool has_warned = false;
        if (!std::exchange(has_warned, true)) {
            std::fputs(
                "acl-sim: warning: an event was destroyed before another card's stream waited for "
                "it. This is a race between torch_npu's task queues, not a fault of the program. "
                "CANN 9.0 lets it pass, as the simulator does; from 9.1 it is error 107017. "
                "TASK_QUEUE_ENABLE=0 avoids it.\n",
                stderr);
        }
        return destroyed.event;
    }
    return events().at(handle);
}

std::shared_ptr<Event> event_for_host(void *handle) {
    auto event = events().at(handle);
    require(!event->capture() || planted(Fault::accept_captured_event, event->device),
            ACL_ERROR_RT_EVENT_CAPTURED, "the event was recorded in a capture that is under way");
    require(!event->word, ACL_ERROR_RT_FEATURE_NOT_SUPPORT,
            "the host cannot observe an external event");
    return event;
}

std::chrono::steady_clock::time_point time_of(void *handle) {
    const auto event = event_for_host(handle);
    require(!(event->flags & ACL_EVENT_IPC), ACL_ERROR_RT_FEATURE_NOT_SUPPORT,
            "an interprocess event has no time");
    require(event->mark != nullptr, ACL_ERROR_RT_INTERNAL_ERROR, "the event was never recorded");
    require(event->flags & ACL_EVENT_TIME_LINE, ACL_ERROR_RT_PARAM_INVALID,
            "the event was created without timing");
    require(!event->mark->outstanding(), ACL_ERROR_RT_EVENT_TIMESTAMP_INVALID,
            "the event has not completed");
    return event->mark->time;
}

bool is_complete(const Event &event, Lock &lock) {
    if (event.is_recorded_elsewhere())
        return event.shared->has_reached(event.shared->last_record());
    const auto mark = event.mark;
    if (!mark || planted(Fault::early_query, mark->device)) return true;
    const auto position = mark->outstanding();
    const bool is_reached = !position || scheduler().poll(*position, mark->polls, lock);
    scheduler().require_not_stopped(mark->device);
    if (is_reached) scheduler().host_has_seen(mark->clock);
    return is_reached;
}

void require_capturable(const Event &event) {
    require(event.is_extended, ACL_ERROR_RT_FEATURE_NOT_SUPPORT,
            "a capture takes only events from aclrtCreateEventExWithFlag, and external ones");
    require(!(event.flags & ACL_EVENT_IPC), ACL_ERROR_RT_FEATURE_NOT_SUPPORT,
            "an interprocess event cannot be captured");
}

void record_in_capture(Stream &stream, Event &event) {
    require_capturable(event);
    if (!event.can_be_waited_for()) return;  // the runtime drops it, with a warning
    require_valid_capture(stream);
    event.graph = stream.capture;
    event.record = stream.capture->add_record(stream.lane);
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

bool fault_drops_wait(const Event &event, int device) {
    return planted(Fault::drop_wait, device) ||
           (planted(Fault::event_ids_wrap, device) && records_made - event.record_number > 1024);
}

void validate_flags(uint32_t flags, bool is_extended) {
    for (const uint32_t alone : {ACL_EVENT_EXTERNAL, ACL_EVENT_IPC}) {
        require(!(flags & alone) || flags == alone, ACL_ERROR_RT_PARAM_INVALID,
                "the external and interprocess flags cannot be combined with others");
    }
    if (flags == ACL_EVENT_IPC) {
        require_feature(settings().features.ipc_events, "interprocess events");
        require(is_extended, ACL_ERROR_RT_PARAM_INVALID,
                "an interprocess event needs aclrtCreateEventExWithFlag");
    } else if (is_extended) {
        require(flags != 0 && !(flags & ~ordinary_flags), ACL_ERROR_RT_PARAM_INVALID,
                "the flags are not valid for aclrtCreateEventExWithFlag");
    }
}

int create_event(const char *call, void **handle, uint32_t flags, bool is_extended) {
    return enter(call, [&] {
        void *&result = output(handle);
        validate_flags(flags, is_extended);
        const auto event = std::make_shared<Event>(Event{current_device(), flags, is_extended});
        if (flags & ACL_EVENT_EXTERNAL) {
            event->word =
                reinterpret_cast<void *>(memory().allocate(event->device, sizeof(uint64_t)).begin);
        }
        result = events().add(event);
    });
}

int synchronize_event(const char *call, void *handle, int timeout_ms) {
    return enter(call, [&](Lock &lock) {
        require_valid_timeout(timeout_ms);
        const auto event = event_for_host(handle);
        if (event->is_recorded_elsewhere()) {
            const auto is_reached = [&, record = event->shared->last_record()] {
                return event->shared->has_reached(record);
            };
            return require(scheduler().wait_until(is_reached, lock, deadline_after(timeout_ms)),
                           ACL_ERROR_RT_EVENT_SYNC_TIMEOUT, "the time ran out");
        }
        const auto mark = event->mark;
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
    return create_event(__func__, handle, ordinary_flags & ~ACL_EVENT_SYNC, false);
}

ACL_API int aclrtCreateEventWithFlag(void **handle, uint32_t flags) {
    return create_event(__func__, handle, flags, false);
}

ACL_API int aclrtCreateEventExWithFlag(void **handle, uint32_t flags) {
    return create_event(__func__, handle, flags, true);
}

ACL_API int aclrtDestroyEvent(void *handle) {
    return enter(__func__, [&, call = __func__] {
        const auto event = events().at(handle);
        events().remove(handle);
        if (event->word) return memory().release(*memory().find(event->word), call);
        if (objects().cards.size() == 1 || event->shared) return;
        auto &destroyed = destroyed_events();
        destroyed.push_front({handle, std::this_thread::get_id(), event});
        if (destroyed.size() > destroyed_events_remembered) destroyed.pop_back();
    });
}

ACL_API int aclrtRecordEvent(void *handle, void *stream_handle) {
    return enter(__func__, [&](Lock &lock) {
        const auto event = events().at(handle);
        const auto stream = working_stream_at(stream_handle);
        require_task_groups_allow(*stream, false);
        if (event->word) return submit(*stream, make_word_write(event->word, 1), lock);
        if (stream->capture) return record_in_capture(*stream, *event);
        event->graph.reset();
        if (event->mark && planted(Fault::stale_event, event->device)) return;
        if (event->shared) event->shared->record(*stream->queue);
        event->mark = issue_mark(*stream->queue);
        event->record_number = ++records_made;
        scheduler().advance(*stream->queue, lock);
    });
}

ACL_API int aclrtStreamWaitEvent(void *stream_handle, void *handle) {
    return enter(__func__, [&](Lock &lock) {
        const auto stream = working_stream_at(stream_handle);
        const auto event = event_to_wait_for(handle, *stream);
        require(event->can_be_waited_for(), ACL_ERROR_RT_FEATURE_NOT_SUPPORT,
                "the event was created without ACL_EVENT_SYNC");
        require_task_groups_allow(*stream, false);
        if (event->word) {
            submit(*stream, make_word_wait(event->word, 1, ACL_STREAM_WAIT_VALUE_EQ, nullptr),
                   lock);
        } else if (const auto graph = event->capture()) {
            wait_in_capture(*stream, *event, graph);
        } else if (stream->capture) {
            require_capturable(*event);
            require(!event->mark || planted(Fault::accept_outside_event, event->device),
                    ACL_ERROR_RT_CAPTURE_DEPENDENCY, "the event was recorded outside this capture");
        } else if (event->is_recorded_elsewhere()) {
            submit(*stream, event->shared->make_wait(), lock);
        } else if (event->mark && !fault_drops_wait(*event, stream->device())) {
            issue_wait(*stream->queue, event->mark);
            scheduler().advance(*stream->queue, lock);
        }
    });
}

ACL_API int aclrtResetEvent(void *handle, void *stream_handle) {
    return enter(__func__, [&](Lock &lock) {
        const auto event = events().at(handle);
        const auto stream = working_stream_at(stream_handle);
        if (event->word) return submit(*stream, make_word_write(event->word, 0), lock);
        require(!event->is_extended, ACL_ERROR_RT_FEATURE_NOT_SUPPORT,
                "an event from aclrtCreateEventExWithFlag cannot be reset");
        require(event->can_be_waited_for(), ACL_ERROR_RT_FEATURE_NOT_SUPPORT,
                "the event was created without ACL_EVENT_SYNC");
        if (stream->capture) require_capturable(*event);
        event->mark = nullptr;
    });
}

ACL_API int aclrtSynchronizeEvent(void *handle) { return synchronize_event(__func__, handle, -1); }

ACL_API int aclrtSynchronizeEventWithTimeout(void *handle, int32_t timeout_ms) {
    return synchronize_event(__func__, handle, timeout_ms);
}

ACL_API int aclrtQueryEventStatus(void *handle, int *status) {
    return enter(__func__, [&](Lock &lock) {
        output(status) = is_complete(*event_for_host(handle), lock)
                             ? ACL_EVENT_RECORDED_STATUS_COMPLETE
                             : ACL_EVENT_RECORDED_STATUS_NOT_READY;
    });
}

ACL_API int aclrtQueryEventWaitStatus(void *handle, int *status) {
    return enter(__func__, [&](Lock &lock) {
        require(!events().at(handle)->is_extended, ACL_ERROR_RT_FEATURE_NOT_SUPPORT,
                "an event from aclrtCreateEventExWithFlag has no wait status");
        output(status) = is_complete(*event_for_host(handle), lock)
                             ? ACL_EVENT_WAIT_STATUS_COMPLETE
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

ACL_API int aclrtIpcGetEventHandle(void *handle, aclrtIpcEventHandle *shareable) {
    return enter(__func__, [&] {
        const auto event = events().at(handle);
        require(event->flags == ACL_EVENT_IPC, ACL_ERROR_RT_PARAM_INVALID,
                "the event was created without ACL_EVENT_IPC");
        if (!event->shared) {
            event->shared = SharedEvent::create();
            event->shared->adopt(event->mark);
        }
        const uint64_t number = event->shared->handle();
        output(shareable) = {};
        std::memcpy(shareable, &number, sizeof number);
    });
}

ACL_API int aclrtIpcOpenEventHandle(aclrtIpcEventHandle shareable, void **handle) {
    return enter(__func__, [&] {
        void *&result = output(handle);
        require_feature(settings().features.ipc_events, "interprocess events");
        uint64_t number;
        std::memcpy(&number, &shareable, sizeof number);
        const auto event = std::make_shared<Event>(Event{current_device(), ACL_EVENT_IPC, true});
        event->shared = SharedEvent::open(number);
        result = events().add(event);
    });
}

ACL_API int aclrtValueWrite(void *word, uint64_t value, uint32_t, void *stream) {
    return enter(__func__, [&](Lock &lock) {
        require_feature(settings().features.value_waits, "waits on memory");
        submit(*working_stream_at(stream), make_word_write(word, value), lock);
    });
}

ACL_API int aclrtValueWait(void *word, uint64_t value, uint32_t comparison, void *stream) {
    const char *call_site = aclsimCallSite();
    return enter(__func__, [&](Lock &lock) {
        require_feature(settings().features.value_waits, "waits on memory");
        submit(*working_stream_at(stream), make_word_wait(word, value, comparison, call_site),
               lock);
    });
}

}  // namespace aclsim
