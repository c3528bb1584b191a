// The objects that callers hold handles to, and what the calls share.
#pragma once

#include "runtime/device/graph.h"

namespace aclsim {

struct Stream {
    std::shared_ptr<Queue> queue;
    bool is_default = false;

    std::shared_ptr<Graph> capture = nullptr;
    size_t lane = 0;
    std::shared_ptr<TaskGroup> open_group = nullptr, updated_group = nullptr;
    TaskGroup::Kernels replacements = {};

    std::optional<uint64_t> callback_thread = {};
    bool has_host_functions = false;
    uint32_t overflow_switch = 0;
    uint64_t polled_at = 0;
    unsigned polls = 0;
    std::map<int, uint32_t> core_limits = {};

    int device() const { return queue->device; }
};

struct Card {
    bool is_active = false;
    std::shared_ptr<Stream> default_stream;
    std::map<int, uint32_t> core_limits;
};

struct Objects {
    std::vector<Card> cards;
    std::optional<int> default_card;
    Handles<Stream> streams{"stream", ACL_ERROR_RT_STREAM_CONTEXT};
    Handles<Graph> graphs{"graph", ACL_ERROR_RT_MODEL_CONTEXT};
    Handles<TaskGroup> task_groups{"task group", ACL_ERROR_RT_INVALID_HANDLE};
    std::set<std::shared_ptr<Graph>> captures = {};
};

Objects &objects();

// In api_device.cpp.
Card &card_at(int device);
int current_device();
void require_feature(bool is_present, const char *feature);

// In api_stream.cpp. A null handle is the current card's default stream.
std::shared_ptr<Stream> stream_at(void *handle);
// The stream, if this thread may give it work: it is on the current card, which has not stopped.
std::shared_ptr<Stream> working_stream_at(void *handle);
// Queues the task, or stores it if the stream is capturing or updating.
void submit(Stream &stream, std::shared_ptr<Action> action, Lock &lock);
// Fails if a task group forbids the stream a task that is not a kernel, or any task.
void require_task_groups_allow(Stream &stream, bool is_kernel);
void require_valid_timeout(int timeout_ms);
void synchronize(Stream &stream, Lock &lock, int timeout_ms = -1);
void require_not_capturing(const Stream &stream);

// In api_graph.cpp.
void require_valid_capture(const Stream &stream);
// Fails if a capture under way bans this thread from synchronous copies and fills.
void require_unsafe_calls_allowed(int code = ACL_ERROR_RT_CAPTURE_MODE_NOT_SUPPORT);

}  // namespace aclsim
