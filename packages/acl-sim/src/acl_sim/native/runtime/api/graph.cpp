// Capture, replay and task-group update.
#include <fstream>

#include "runtime/api/objects.h"
#include "runtime/base/settings.h"

namespace aclsim {
namespace {

constexpr int destroy_waits_ms = 10'000;  // as CANN does for a graph that is still running
thread_local int thread_capture_mode = ACL_MODEL_RI_CAPTURE_MODE_GLOBAL;

// It takes effect in the order of its stream, so a replay must be made to wait for it.
struct GroupUpdate : Action {
    std::shared_ptr<TaskGroup> group;
    TaskGroup::Kernels replacements;

    const char *name() const override { return "aclmdlRICaptureTaskUpdateEnd"; }
    void perform(Queue &queue, const Task &, Lock &) override {
        if (!planted(Fault::ignored_update, queue.device)) group->replace(replacements);
    }
};

void require_capture_mode(int mode) {
    require(mode >= ACL_MODEL_RI_CAPTURE_MODE_GLOBAL && mode <= ACL_MODEL_RI_CAPTURE_MODE_RELAXED,
            ACL_ERROR_RT_PARAM_INVALID, "the capture mode is unknown");
}

std::shared_ptr<Graph> finished_graph(void *handle) {
    const auto graph = objects().graphs.at(handle);
    require(graph->state == Graph::State::finished, ACL_ERROR_RT_MODEL_CAPTURED,
            "the graph is still being captured");
    return graph;
}

// A graph belongs to its card's context, which must be current and must not have been reset.
std::shared_ptr<Graph> graph_of_this_context(void *handle) {
    require(card_at(current_device()).is_active, ACL_ERROR_RT_CONTEXT_NULL,
            "the card has been reset");
    auto graph = finished_graph(handle);
    require(graph->device == current_device(), ACL_ERROR_RT_MODEL_CONTEXT,
            "the graph is on another card than this thread's current one");
    return graph;
}

void leave_capture(const std::shared_ptr<Graph> &graph, bool has_failed) {
    objects().captures.erase(graph);
    for (const auto &[handle, stream] : objects().streams) {
        if (stream->capture != graph) continue;
        if (has_failed && stream->lane != Graph::main_lane &&
            planted(Fault::stuck_after_error, graph->device))
            continue;
        stream->capture = nullptr;
        stream->open_group = nullptr;
    }
}

void discard(Graph &graph) {
    graph.state = Graph::State::invalidated;
    graph.release_lanes();
    for (void *group : graph.task_groups) objects().task_groups.remove(group);
    objects().graphs.remove(graph.handle);
}

void require_capture_can_end(const Stream &stream) {
    const Graph &graph = *stream.capture;
    require(graph.mode == ACL_MODEL_RI_CAPTURE_MODE_RELAXED ||
                graph.capturing_thread == std::this_thread::get_id(),
            ACL_ERROR_RT_STREAM_CAPTURE_WRONG_THREAD, "the capture began in another thread");
    require_valid_capture(stream);
    require(graph.open_task_groups == 0, ACL_ERROR_STREAM_TASK_GROUP_STATUS,
            "a task group is still open");
    graph.require_joined();
}

}  // namespace

void require_valid_capture(const Stream &stream) {
    require(stream.capture != nullptr, ACL_ERROR_RT_STREAM_NOT_CAPTURED,
            "the stream is not being captured");
    require(stream.capture->state == Graph::State::capturing,
            ACL_ERROR_RT_STREAM_CAPTURE_INVALIDATED, "an earlier error invalidated the capture");
}

void require_unsafe_calls_allowed(int code) {
    if (thread_capture_mode == ACL_MODEL_RI_CAPTURE_MODE_RELAXED) return;
    for (const auto &graph : objects().captures) {
        if (graph->mode == ACL_MODEL_RI_CAPTURE_MODE_RELAXED || graph->device != current_device())
            continue;
        const bool bans_all_threads =
            graph->mode == ACL_MODEL_RI_CAPTURE_MODE_GLOBAL && thread_capture_mode == graph->mode;
        const bool is_banned =
            bans_all_threads || graph->capturing_thread == std::this_thread::get_id();
        require(!is_banned || planted(Fault::accept_unsafe_call, graph->device), code,
                "the mode of a capture under way bans synchronous copies and fills");
    }
}

ACL_API int aclmdlRICaptureThreadExchangeMode(int *mode) {
    return enter(__func__, [&] {
        require_capture_mode(output(mode));
        std::swap(*mode, thread_capture_mode);
    });
}

ACL_API int aclmdlRICaptureBegin(void *handle, int mode) {
    return enter(__func__, [&] {
        require_feature(settings().features.graphs, "graph capture");
        require(handle, ACL_ERROR_RT_PARAM_INVALID, "the default stream cannot be captured");
        const auto stream = working_stream_at(handle);
        require_capture_mode(mode);
        require_not_capturing(*stream);
        const auto graph = std::make_shared<Graph>(stream->device(), mode);
        stream->lane = graph->add_lane(*stream->queue);
        stream->capture = graph;
        graph->handle = objects().graphs.add(graph);
        objects().captures.insert(graph);
    });
}

ACL_API int aclmdlRICaptureGetInfo(void *handle, int *status, void **graph) {
    return enter(__func__, [&] {
        require_feature(settings().features.graphs, "graph capture");
        const auto capture = stream_at(handle)->capture;
        if (graph) *graph = capture ? capture->handle : nullptr;
        if (!status) return;
        *status = !capture ? ACL_MODEL_RI_CAPTURE_STATUS_NONE
                  : capture->state == Graph::State::capturing
                      ? ACL_MODEL_RI_CAPTURE_STATUS_ACTIVE
                      : ACL_MODEL_RI_CAPTURE_STATUS_INVALIDATED;
    });
}

ACL_API int aclmdlRICaptureEnd(void *handle, void **result) {
    return enter(__func__, [&] {
        output(result) = nullptr;
        const auto stream = stream_at(handle);
        const auto graph = stream->capture;
        require(graph != nullptr, ACL_ERROR_RT_STREAM_NOT_CAPTURED,
                "the stream is not being captured");
        require(stream->lane == Graph::main_lane, ACL_ERROR_RT_STREAM_CAPTURE_UNMATCHED,
                "the capture began on another stream");
        try {
            require_capture_can_end(*stream);
        } catch (const Failure &) {
            leave_capture(graph, true);
            discard(*graph);
            throw;
        }
        leave_capture(graph, false);
        graph->state = Graph::State::finished;
        *result = graph->handle;
    });
}

ACL_API int aclmdlRIGetId(void *handle, uint32_t *id) {
    return enter(__func__, [&] { output(id) = objects().graphs.at(handle)->id; });
}

ACL_API int aclmdlRIExecuteAsync(void *handle, void *stream_handle) {
    return enter(__func__, [&](Lock &lock) {
        const auto graph = graph_of_this_context(handle);
        const auto stream = working_stream_at(stream_handle);
        require_not_capturing(*stream);
        graph->replay(*stream->queue);
        scheduler().advance(*stream->queue, lock);
    });
}

ACL_API int aclmdlRIDestroy(void *handle) {
    return enter(__func__, [&](Lock &lock) {
        const auto replays = graph_of_this_context(handle)->replays_under_way();
        require(scheduler().wait_for(replays, lock, deadline_after(destroy_waits_ms)),
                ACL_ERROR_RT_MODEL_RUNNING, "the graph is still running");
        for (const Position &lane : replays) scheduler().host_has_seen(lane.queue->clock);
        discard(*finished_graph(handle));
    });
}

ACL_API int aclmdlRIDebugJsonPrint(void *handle, const char *path, uint32_t) {
    return enter(__func__, [&] {
        const auto graph = finished_graph(handle);
        std::ofstream file(path ? path : "");
        graph->write_json(file);
        require(file.flush().good(), ACL_ERROR_RT_PARAM_INVALID, "the file cannot be written");
    });
}

ACL_API int aclmdlRICaptureTaskGrpBegin(void *handle) {
    return enter(__func__, [&] {
        const auto stream = stream_at(handle);
        require_valid_capture(*stream);
        require(!stream->open_group, ACL_ERROR_STREAM_TASK_GROUP_STATUS,
                "a task group is already open");
        stream->open_group = std::make_shared<TaskGroup>();
        ++stream->capture->open_task_groups;
    });
}

ACL_API int aclmdlRICaptureTaskGrpEnd(void *handle, void **group) {
    return enter(__func__, [&] {
        void *&result = output(group);
        const auto stream = stream_at(handle);
        require(stream->open_group != nullptr, ACL_ERROR_STREAM_TASK_GROUP_STATUS,
                "no task group is open");
        auto closed = std::move(stream->open_group);
        --stream->capture->open_task_groups;
        const int error = stream->capture->task_group_error;
        require(error == ACL_SUCCESS, error, "a task was refused while a task group was open");
        require_valid_capture(*stream);
        result = objects().task_groups.add(std::move(closed));
        stream->capture->task_groups.push_back(result);
    });
}

ACL_API int aclmdlRICaptureTaskUpdateBegin(void *handle, void *group_handle) {
    return enter(__func__, [&] {
        const auto stream = stream_at(handle);
        const auto group = objects().task_groups.at(group_handle);
        require_not_capturing(*stream);
        require(!stream->updated_group && !group->is_being_updated,
                ACL_ERROR_STREAM_TASK_GROUP_STATUS, "an update is already under way");
        group->is_being_updated = true;
        stream->updated_group = group;
    });
}

ACL_API int aclmdlRICaptureTaskUpdateEnd(void *handle) {
    return enter(__func__, [&](Lock &lock) {
        const auto stream = stream_at(handle);
        require(stream->updated_group != nullptr, ACL_ERROR_STREAM_TASK_GROUP_STATUS,
                "no update is under way");
        const auto update = std::make_shared<GroupUpdate>();
        update->group.swap(stream->updated_group);
        update->replacements.swap(stream->replacements);
        update->group->is_being_updated = false;
        const size_t count = TaskGroup::count(update->replacements);
        if (count != update->group->kernel_count()) {
            fail(ACL_ERROR_RT_INTERNAL_ERROR, "the update launches ", count,
                 " kernels, but the task group holds ", update->group->kernel_count());
        }
        submit(*stream, update, lock);
    });
}

}  // namespace aclsim
