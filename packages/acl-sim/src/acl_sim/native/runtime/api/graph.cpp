// Capture and replay.
#include <fstream>

#include "runtime/api/objects.h"
#include "runtime/base/settings.h"

namespace aclsim {
namespace {

constexpr int destroy_waits_ms = 10'000;  // as CANN does for a graph that is still running
thread_local int thread_capture_mode = ACL_MODEL_RI_CAPTURE_MODE_GLOBAL;
thread_local CapturesByMode thread_captures = {};

void require_capture_mode(int mode) {
    require(mode >= ACL_MODEL_RI_CAPTURE_MODE_GLOBAL && mode <= ACL_MODEL_RI_CAPTURE_MODE_RELAXED,
            ACL_ERROR_RT_PARAM_INVALID, "the capture mode is unknown");
}

// A graph belongs to the context that captured it.
void require_usable(const Graph &graph) {
    require(graph.context == current_context().handle, ACL_ERROR_RT_MODEL_CONTEXT,
            "the graph is of another card or context than this thread's current one");
    require(!graph.is_capturing, ACL_ERROR_RT_MODEL_CAPTURED, "the graph is still being captured");
}

void leave_capture(Graph &graph, bool has_failed) {
    graph.is_capturing = false;
    --current_context().captures[graph.mode];
    // A capture that another thread ends stays on the books of the one that began it.
    if (thread_captures[graph.mode] > 0) --thread_captures[graph.mode];
    for (const auto &[handle, stream] : objects().streams) {
        if (stream->capture.get() != &graph) continue;
        if (has_failed && stream->lane != Graph::main_lane &&
            planted(Fault::stuck_after_error, graph.device))
            continue;
        stream->capture = nullptr;
        stream->open_group = nullptr;
    }
}

void require_capture_can_end(const Graph &graph) {
    require(graph.mode == ACL_MODEL_RI_CAPTURE_MODE_RELAXED ||
                graph.capturing_thread == std::this_thread::get_id(),
            ACL_ERROR_RT_STREAM_CAPTURE_WRONG_THREAD, "the capture began in another thread");
    graph.require_valid(ACL_ERROR_RT_STREAM_CAPTURE_INVALIDATED);
    require(!graph.has_open_task_group, ACL_ERROR_STREAM_TASK_GROUP_STATUS,
            "a task group is still open");
    require(!graph.spans_cards, ACL_ERROR_RT_INTERNAL_ERROR,
            "a stream of another card joined the capture");
    graph.require_joined();
}

// The strictest mode of the captures under way.
int strictest_mode(const CapturesByMode &captures) {
    const auto is_used = [](unsigned count) { return count > 0; };
    return std::find_if(captures.begin(), captures.end(), is_used) - captures.begin();
}

bool bans_unsafe_calls(const Context &context) {
    if (context.captures == CapturesByMode{}) return false;
    const int own_mode = strictest_mode(thread_captures);
    switch (thread_capture_mode) {
        case ACL_MODEL_RI_CAPTURE_MODE_GLOBAL:
            return context.captures[ACL_MODEL_RI_CAPTURE_MODE_GLOBAL] > 0 ||
                   own_mode == ACL_MODEL_RI_CAPTURE_MODE_THREAD_LOCAL;
        case ACL_MODEL_RI_CAPTURE_MODE_THREAD_LOCAL:
            return own_mode < ACL_MODEL_RI_CAPTURE_MODE_RELAXED;
        default: return false;
    }
}

}  // namespace

void discard_graph(Graph &graph) {
    graph.is_capturing = false;
    graph.release_lanes();
    for (void *group : graph.task_groups) objects().task_groups.remove(group);
    objects().graphs.remove(graph.handle);
}

void require_unsafe_calls_allowed(int code) {
    const Context &context = current_context();
    require(!bans_unsafe_calls(context) || planted(Fault::accept_unsafe_call, context.device), code,
            "the mode of a capture under way bans synchronous copies and fills");
}

ACL_API int aclmdlRICaptureThreadExchangeMode(int *mode) {
    return enter(__func__, [&] {
        require_capture_mode(output(mode));
        current_context();
        std::swap(*mode, thread_capture_mode);
    });
}

ACL_API int aclmdlRICaptureBegin(void *handle, int mode) {
    return enter(__func__, [&] {
        require(handle, ACL_ERROR_INVALID_PARAM, "the default stream cannot be captured");
        require_feature(settings().features.graphs, "graph capture");
        require_capture_mode(mode);
        const auto stream = working_stream_at(handle);
        require_not_capturing(*stream);
        const auto graph = std::make_shared<Graph>(stream->device(), mode);
        stream->lane = graph->add_lane(*stream->queue);
        stream->capture = graph;
        graph->context = stream->context;
        graph->handle = objects().graphs.add(graph);
        ++current_context().captures[mode];
        ++thread_captures[mode];
    });
}

// A capture that an error has invalidated still counts as active. Only its end tells.
ACL_API int aclmdlRICaptureGetInfo(void *handle, int *status, void **graph) {
    return enter(__func__, [&] {
        require(status || graph, ACL_ERROR_INVALID_PARAM, "both outputs are null");
        const auto capture = objects().streams.at(handle)->capture;
        require_feature(settings().features.graphs, "graph capture");
        if (graph) *graph = capture ? capture->handle : nullptr;
        if (!status) return;
        *status = capture ? ACL_MODEL_RI_CAPTURE_STATUS_ACTIVE : ACL_MODEL_RI_CAPTURE_STATUS_NONE;
    });
}

ACL_API int aclmdlRICaptureEnd(void *handle, void **result) {
    return enter(__func__, [&] {
        const auto stream = objects().streams.at(handle);
        const auto graph = stream->capture;
        const bool clears_result = settings().cann >= Cann::v9_1;
        if (!clears_result) require_given(result, "the output pointer");
        require(result || !graph, ACL_ERROR_RT_PARAM_INVALID, "the output pointer is null");
        require_current_context(*stream);
        require(graph != nullptr, ACL_ERROR_RT_STREAM_NOT_CAPTURED,
                "the stream is not being captured");
        if (clears_result) *result = nullptr;
        require(stream->lane == Graph::main_lane, ACL_ERROR_RT_STREAM_CAPTURE_UNMATCHED,
                "the capture began on another stream");
        try {
            require_capture_can_end(*graph);
            graph->take_memory();
        } catch (const Failure &) {
            leave_capture(*graph, true);
            discard_graph(*graph);
            throw;
        }
        leave_capture(*graph, false);
        *result = graph->handle;
    });
}

ACL_API int aclmdlRIGetId(void *handle, uint32_t *id) {
    return enter(__func__, [&] { output(id) = objects().graphs.at(handle)->id; });
}

ACL_API int aclmdlRIExecuteAsync(void *handle, void *stream_handle) {
    return enter(__func__, [&](Lock &lock) {
        const auto graph = objects().graphs.at(handle);
        require_not_capturing(*stream_at(stream_handle));
        require_usable(*graph);
        const auto stream = working_stream_at(stream_handle);
        require_task_groups_allow(*stream, false);
        graph->replay(*stream->queue);
        scheduler().advance(*stream->queue, lock);
    });
}

ACL_API int aclmdlRIDestroy(void *handle) {
    return enter(__func__, [&](Lock &lock) {
        const auto graph = objects().graphs.at(handle);
        require_usable(*graph);
        const auto replays = graph->replays_under_way();
        require(scheduler().wait_for(replays, lock, deadline_after(destroy_waits_ms)),
                ACL_ERROR_RT_MODEL_RUNNING, "the graph is still running");
        for (const Position &lane : replays) scheduler().host_has_seen(lane.queue->clock);
        if (planted(Fault::graph_never_destroyed, graph->device)) return;
        discard_graph(*objects().graphs.at(handle));  // another thread may have done so meanwhile
    });
}

ACL_API int aclmdlRIDebugJsonPrint(void *handle, const char *path, uint32_t) {
    return enter(__func__, [&] {
        require_given(path, "the path");
        const auto graph = objects().graphs.at(handle);
        require_usable(*graph);
        std::ofstream file(path);
        graph->write_json(file);
        require(file.flush().good(), ACL_ERROR_RT_PARAM_INVALID, "the file cannot be written");
    });
}

}  // namespace aclsim
