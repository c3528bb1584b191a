// The objects that callers hold handles to, and what the calls share.
#pragma once

#include <array>

#include "runtime/device/graph.h"

namespace aclsim {

struct Stream {
    std::shared_ptr<Queue> queue;
    void *context;
    bool is_default = false;

    std::shared_ptr<Graph> capture = nullptr;
    size_t lane = 0;
    std::shared_ptr<TaskGroup> open_group = nullptr, updated_group = nullptr;
    // It outlasts the group itself, if the capture ends with the group open.
    bool has_begun_group = false;
    TaskGroup::Kernels replacements = {};

    std::optional<uint64_t> callback_thread = {};
    bool has_host_functions = false;
    bool stops_on_failure = false;
    uint32_t overflow_switch = 0;
    uint64_t polled_at = 0;
    unsigned polls = 0;
    std::map<int, uint32_t> core_limits = {};

    int device() const { return queue->device; }
};

// How many captures are under way in each mode.
using CapturesByMode = std::array<unsigned, 3>;

// Streams and graphs belong to one, and end with it.
struct Context {
    int device;
    std::shared_ptr<MemoryShare> memory;  // a process's contexts on one card share it
    void *handle = nullptr;
    std::shared_ptr<Stream> default_stream = nullptr;
    CapturesByMode captures = {};
};

struct Card {
    std::shared_ptr<Context> primary_context;
    std::weak_ptr<MemoryShare> memory_of_contexts;
    uint64_t times_set = 0;  // as many resets end the primary context
    std::map<int, uint32_t> core_limits;
};

struct Objects {
    std::vector<Card> cards;
    std::optional<int> default_card;
    Handles<Context> contexts{"context", ACL_ERROR_RT_CONTEXT_NULL};
    Handles<Stream> streams{"stream"};
    Handles<Graph> graphs{"graph"};
    Handles<TaskGroup> task_groups{"task group"};
};

Objects &objects();

// In device.cpp.
Card &card_at(int device);
void require_feature(bool is_present, const char *feature);

// In context.cpp.
Context &current_context();
int current_device();
void require_current_context(const Stream &stream);

// In stream.cpp. A null handle is the current context's default stream.
std::shared_ptr<Stream> stream_at(void *handle);
// The stream, if this thread may give it work: it is of the current context, on a working card.
std::shared_ptr<Stream> working_stream_at(void *handle);
// Queues the task, or stores it if the stream is capturing or updating.
void submit(Stream &stream, std::shared_ptr<Action> action, Lock &lock);
// Fails if a task group forbids the stream a task that is not a kernel, or any task.
void require_task_groups_allow(Stream &stream, bool is_kernel);
void require_valid_timeout(int timeout_ms);
void synchronize(Stream &stream, Lock &lock, int timeout_ms = -1);
void require_not_capturing(const Stream &stream);

// In graph.cpp.
void discard_graph(Graph &graph);
// Fails if a capture under way bans this thread from synchronous copies and fills.
void require_unsafe_calls_allowed(int code = ACL_ERROR_RT_CAPTURE_MODE_NOT_SUPPORT);

}  // namespace aclsim
