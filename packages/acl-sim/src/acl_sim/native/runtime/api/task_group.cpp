// Task groups, and updates of them.
#include "runtime/api/objects.h"
#include "runtime/base/settings.h"

namespace aclsim {
namespace {

// It takes effect in the order of its stream, so a replay must be made to wait for it.
struct GroupUpdate : Action {
    std::shared_ptr<TaskGroup> group;
    TaskGroup::Kernels replacements;

    const char *name() const override { return "aclmdlRICaptureTaskUpdateEnd"; }
    void perform(Queue &queue, const Task &, Lock &) override {
        if (!planted(Fault::ignored_update, queue.device)) group->replace(replacements);
    }
};

std::shared_ptr<Stream> capturing_stream_at(void *handle) {
    auto stream = objects().streams.at(handle);
    require(stream->capture != nullptr, ACL_ERROR_RT_STREAM_NOT_CAPTURED,
            "the stream is not being captured");
    require_current_context(*stream);
    return stream;
}

std::shared_ptr<Stream> updating_stream_at(void *handle) {
    auto stream = objects().streams.at(handle);
    require_not_capturing(*stream);
    require_current_context(*stream);
    return stream;
}

void require_no_group_under_way(const Stream &stream) {
    require(!stream.updated_group, ACL_ERROR_STREAM_TASK_GROUP_STATUS,
            "an update is already under way on the stream");
    require(!stream.has_begun_group, ACL_ERROR_STREAM_TASK_GROUP_STATUS,
            "a task group was begun on the stream, and not ended");
}

}  // namespace

// A refusal in an update costs only that task. One in a capture costs the capture.
void require_task_groups_allow(Stream &stream, bool is_kernel) {
    constexpr const char *only_kernels = "a task group may hold only kernels";
    if (stream.updated_group) {
        return require(is_kernel, ACL_ERROR_RT_TASK_TYPE_NOT_SUPPORT, only_kernels);
    }
    if (!stream.capture) return;
    const auto refuse = [&](int code, const char *cause) {
        stream.capture->task_group_error = code;
        stream.capture->invalidate(cause);
        fail(code, cause);
    };
    if (stream.open_group && !is_kernel) refuse(ACL_ERROR_RT_TASK_TYPE_NOT_SUPPORT, only_kernels);
    if (!stream.open_group && stream.capture->has_open_task_group) {
        refuse(ACL_ERROR_STREAM_TASK_GROUP_INTR,
               "another stream of the capture has a task group open");
    }
}

ACL_API int aclmdlRICaptureTaskGrpBegin(void *handle) {
    return enter(__func__, [&] {
        const auto stream = capturing_stream_at(handle);
        require_no_group_under_way(*stream);
        require_task_groups_allow(*stream, false);
        stream->capture->add_padding(stream->lane);
        stream->open_group = std::make_shared<TaskGroup>(stream->device());
        stream->has_begun_group = stream->capture->has_open_task_group = true;
    });
}

ACL_API int aclmdlRICaptureTaskGrpEnd(void *handle, void **group) {
    return enter(__func__, [&] {
        void *&result = output(group);
        const auto stream = capturing_stream_at(handle);
        require(stream->has_begun_group, ACL_ERROR_STREAM_TASK_GROUP_STATUS,
                "no task group is open");
        require(stream->open_group != nullptr, ACL_ERROR_RT_INTERNAL_ERROR,
                "the stream's task group was lost with an earlier capture");
        Graph &graph = *stream->capture;
        auto closed = std::move(stream->open_group);
        stream->has_begun_group = graph.has_open_task_group = false;
        require(graph.task_group_error == ACL_SUCCESS, graph.task_group_error,
                "a task was refused while a task group was open");
        graph.require_valid(ACL_ERROR_RT_STREAM_CAPTURE_INVALIDATED);
        result = objects().task_groups.add(std::move(closed));
        graph.task_groups.push_back(result);
    });
}

ACL_API int aclmdlRICaptureTaskUpdateBegin(void *handle, void *group_handle) {
    return enter(__func__, [&] {
        require_given(group_handle, "the task group");
        const auto stream = updating_stream_at(handle);
        require_no_group_under_way(*stream);
        const auto group = objects().task_groups.at(group_handle);
        require(!group->is_being_updated, ACL_ERROR_STREAM_TASK_GROUP_STATUS,
                "an update of the task group is already under way");
        group->is_being_updated = true;
        stream->updated_group = group;
    });
}

ACL_API int aclmdlRICaptureTaskUpdateEnd(void *handle) {
    return enter(__func__, [&](Lock &lock) {
        const auto stream = updating_stream_at(handle);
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
