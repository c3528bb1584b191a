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

bool has_ended(const std::weak_ptr<Graph> &capture) {
    const auto graph = capture.lock();
    return !graph || !graph->is_capturing;
}

struct Event {
    int device;
    uint32_t flags;
    bool is_extended;            // made by aclrtCreateEventExWithFlag
    const void *word = nullptr;  // external events only
    std::shared_ptr<Mark> mark = nullptr;
    uint64_t record_number = 0;
    bool was_reset = false;
    // The captures that have recorded it, the latest last, and its record in that one.
    std::vector<std::weak_ptr<Graph>> captures = {};
    std::optional<size_t> record = {};
    std::shared_ptr<SharedEvent> shared = nullptr;

    bool can_be_waited_for() const {
        return flags & (ACL_EVENT_SYNC | default_sync_flag | ACL_EVENT_EXTERNAL | ACL_EVENT_IPC);
    }
    bool is_recorded_elsewhere() const { return shared && !shared->was_last_recorded_here(); }

    // It stays captured, however it is recorded meanwhile, until one of those captures ends.
    std::shared_ptr<Graph> capture() const {
        if (captures.empty() || std::any_of(captures.begin(), captures.end(), has_ended)) return {};
        return captures.back().lock();
    }
    void enter_capture(const std::shared_ptr<Graph> &graph) {
        const auto is_spent = [&](auto &each) { return has_ended(each) || each.lock() == graph; };
        captures.erase(std::remove_if(captures.begin(), captures.end(), is_spent), captures.end());
        captures.push_back(graph);
        record.reset();
    }
};

uint64_t records_made = 0;

Handles<Event> &events() {
    static auto &handles = *new Handles<Event>("event");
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

void require_not_captured(const Event &event) {
    require(!event.capture() || planted(Fault::accept_captured_event, event.device),
            ACL_ERROR_RT_EVENT_CAPTURED, "the event was recorded in a capture that is under way");
}

std::shared_ptr<Event> event_for_host(void *handle) {
    auto event = events().at(handle);
    require_not_captured(*event);
    require(!event->word, ACL_ERROR_RT_FEATURE_NOT_SUPPORT,
            "the host cannot observe an external event");
    return event;
}

// Each check is made of all the events before the next.
std::vector<std::chrono::steady_clock::time_point> times_of(const std::vector<void *> &handles) {
    for (void *handle : handles) events().at(handle);
    for (void *handle : handles) require_not_captured(*events().at(handle));
    for (void *handle : handles) {
        require(!(events().at(handle)->flags & (ACL_EVENT_EXTERNAL | ACL_EVENT_IPC)),
                ACL_ERROR_RT_FEATURE_NOT_SUPPORT, "an external or interprocess event has no time");
    }
    for (void *handle : handles) {
        require(events().at(handle)->mark != nullptr, ACL_ERROR_RT_INTERNAL_ERROR,
                "the event was never recorded");
    }
    std::vector<std::chrono::steady_clock::time_point> times;
    for (void *handle : handles) {
        const auto event = events().at(handle);
        require(event->flags & ACL_EVENT_TIME_LINE, ACL_ERROR_RT_PARAM_INVALID,
                "the event was created without timing");
        require(!event->mark->outstanding(), ACL_ERROR_RT_EVENT_TIMESTAMP_INVALID,
                "the event has not completed");
        times.push_back(event->mark->time);
    }
    return times;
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

void require_sync_flag(const Event &event) {
    require(event.can_be_waited_for(), ACL_ERROR_RT_FEATURE_NOT_SUPPORT,
            "the event was created without ACL_EVENT_SYNC");
}

void record_in_capture(Stream &stream, Event &event) {
    require_capturable(event);
    if (!event.can_be_waited_for()) return;  // the runtime drops it, with a warning
    event.enter_capture(stream.capture);
    try {
        require_task_groups_allow(stream, false);
    } catch (const Failure &failure) {
        stream.capture->invalidate(failure.message);
        throw;
    }
    event.record = stream.capture->add_record(stream.lane);
}

void join_capture(Stream &stream, const std::shared_ptr<Graph> &graph) {
    graph->require_valid(ACL_ERROR_RT_INTERNAL_ERROR);
    stream.lane = graph->add_lane(*stream.queue);
    stream.capture = graph;
    graph->spans_cards |= stream.device() != graph->device;
}

// Waiting on a captured event is what draws a stream into the capture.
void wait_in_capture(Stream &stream, const Event &event, const std::shared_ptr<Graph> &graph) {
    require(!stream.is_default, ACL_ERROR_RT_STREAM_CAPTURE_IMPLICIT,
            "the default stream cannot be captured");
    try {
        if (!stream.capture) join_capture(stream, graph);
        require(stream.capture == graph, ACL_ERROR_STREAM_CAPTURE_CONFLICT,
                "the event belongs to another capture");
        require_task_groups_allow(stream, false);
    } catch (const Failure &failure) {
        graph->invalidate(failure.message);
        if (stream.capture) stream.capture->invalidate(failure.message);
        throw;
    }
    if (event.record) graph->add_wait(stream.lane, *event.record);
}

// Otherwise the runtime returns at once, so not even an update minds.
bool wait_is_a_task(const Stream &stream, const Event &event) {
    const auto position = event.mark ? event.mark->outstanding() : std::nullopt;
    if (event.is_extended) return position && position->queue != stream.queue;
    return position || event.was_reset || event.flags & ACL_EVENT_SYNC;
}

void wait_outside_capture(Stream &stream, const Event &event, Lock &lock) {
    if (event.is_recorded_elsewhere()) return submit(stream, event.shared->make_wait(), lock);
    require(event.mark || event.is_extended || event.flags & ACL_EVENT_SYNC,
            ACL_ERROR_RT_PARAM_INVALID, "the event was never recorded");
    if (wait_is_a_task(stream, event)) require_task_groups_allow(stream, false);
    if (!event.mark || planted(Fault::drop_wait, stream.device())) return;
    const bool is_old = records_made - event.record_number > 1024;
    if (is_old && planted(Fault::event_ids_wrap, stream.device())) return;
    issue_wait(*stream.queue, event.mark);
    scheduler().advance(*stream.queue, lock);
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
    } else if (flags == ACL_EVENT_EXTERNAL) {
        require(!is_extended, ACL_ERROR_RT_PARAM_INVALID,
                "an external event needs aclrtCreateEventWithFlag");
    } else {
        require(flags != 0 && !(flags & ~ordinary_flags), ACL_ERROR_RT_PARAM_INVALID,
                "the flags are not valid");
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
        require_given(handle, "the event");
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
        if (event->word) return submit(*stream, make_word_write(event->word, 1), lock);
        if (stream->capture) return record_in_capture(*stream, *event);
        require_task_groups_allow(*stream, false);
        event->was_reset = false;
        if (event->mark && planted(Fault::stale_event, event->device)) return;
        if (event->shared) event->shared->record(*stream->queue);
        event->mark = issue_mark(*stream->queue);
        event->record_number = ++records_made;
        scheduler().advance(*stream->queue, lock);
    });
}

ACL_API int aclrtStreamWaitEvent(void *stream_handle, void *handle) {
    return enter(__func__, [&](Lock &lock) {
        require_given(handle, "the event");
        const auto event = event_to_wait_for(handle, *stream_at(stream_handle));
        require_sync_flag(*event);
        const auto stream = working_stream_at(stream_handle);
        if (event->word) {
            submit(*stream, make_word_wait(event->word, 1, ACL_STREAM_WAIT_VALUE_EQ, nullptr),
                   lock);
        } else if (const auto graph = event->capture()) {
            wait_in_capture(*stream, *event, graph);
        } else if (stream->capture) {
            require_capturable(*event);
            require(!event->mark || planted(Fault::accept_outside_event, event->device),
                    ACL_ERROR_RT_CAPTURE_DEPENDENCY, "the event was recorded outside this capture");
        } else {
            wait_outside_capture(*stream, *event, lock);
        }
    });
}

ACL_API int aclrtResetEvent(void *handle, void *stream_handle) {
    return enter(__func__, [&](Lock &lock) {
        const auto event = events().at(handle);
        require_sync_flag(*event);
        current_context();
        require(!event->is_extended, ACL_ERROR_RT_FEATURE_NOT_SUPPORT,
                "an event from aclrtCreateEventExWithFlag cannot be reset");
        const auto stream = working_stream_at(stream_handle);
        if (event->word) return submit(*stream, make_word_write(event->word, 0), lock);
        if (stream->capture) require_capturable(*event);
        require_task_groups_allow(*stream, false);
        event->was_reset = true;
    });
}

ACL_API int aclrtSynchronizeEvent(void *handle) { return synchronize_event(__func__, handle, -1); }

ACL_API int aclrtSynchronizeEventWithTimeout(void *handle, int32_t timeout_ms) {
    return synchronize_event(__func__, handle, timeout_ms);
}

ACL_API int aclrtQueryEventStatus(void *handle, int *status) {
    return enter(__func__, [&](Lock &lock) {
        int &result = output(status);
        const auto event = event_for_host(handle);
        // Only an extended event counts as complete before its first record.
        const bool is_done = (event->mark || event->is_extended) && is_complete(*event, lock);
        result = is_done ? ACL_EVENT_RECORDED_STATUS_COMPLETE : ACL_EVENT_RECORDED_STATUS_NOT_READY;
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
        float &result = output(milliseconds);
        const auto times = times_of({start, end});
        result = std::chrono::duration<float, std::milli>(times[1] - times[0]).count();
    });
}

ACL_API int aclrtEventGetTimestamp(void *handle, uint64_t *microseconds) {
    return enter(__func__, [&] {
        uint64_t &result = output(microseconds);
        result = times_of({handle})[0].time_since_epoch() / std::chrono::microseconds(1);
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
        require_given(word, "the address");
        require_feature(settings().features.value_waits, "waits on memory");
        submit(*working_stream_at(stream), make_word_write(word, value), lock);
    });
}

ACL_API int aclrtValueWait(void *word, uint64_t value, uint32_t comparison, void *stream) {
    const char *call_site = aclsimCallSite();
    return enter(__func__, [&](Lock &lock) {
        require_given(word, "the address");
        require_feature(settings().features.value_waits, "waits on memory");
        submit(*working_stream_at(stream), make_word_wait(word, value, comparison, call_site),
               lock);
    });
}

}  // namespace aclsim
