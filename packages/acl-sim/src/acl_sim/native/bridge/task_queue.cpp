// With its task queue on, torch_npu makes a copy or a collective later, from another thread. Under
// --check and --shapes-only the caller waits for that, so that the call has the user's frames, and
// so that the pinned memory of a copy is watched before the program goes on.
#include <ATen/record_function.h>

#include <cstdlib>
#include <string_view>

#include "../aclsim.h"
#include "plain_cpu.h"

namespace aclsim {
namespace {

size_t own_callbacks = 0;

struct ExpectedCall : at::ObserverContext {};

// The names under which torch_npu tells the profiler that it is queuing a call.
bool queues_a_watched_call(std::string_view name) {
    return name.starts_with("acl_memcpy_") || name.starts_with("Hccl");
}

std::unique_ptr<at::ObserverContext> before_queuing(const at::RecordFunction &function) {
    if (!queues_a_watched_call(function.name())) return nullptr;
    aclsimExpectCall();
    return std::make_unique<ExpectedCall>();
}

void after_queuing(const at::RecordFunction &, at::ObserverContext *expected) {
    if (expected) aclsimAwaitCall();
}

__attribute__((constructor)) void watch_the_task_queue() {
    const auto is_on = [](const char *variable) {
        const char *setting = std::getenv(variable);
        return setting && std::string_view(setting) == "1";
    };
    if (!is_on("ACL_SIM_CHECKING") && !is_on("ACL_SIM_SHAPES_ONLY")) return;
    at::addGlobalCallback(at::RecordFunctionCallback(before_queuing, after_queuing)
                              .scopes({at::RecordScope::FUNCTION}));
    own_callbacks = 1;
}

}  // namespace

bool are_operators_observed() {
    const auto active = at::getStepCallbacksUnlessEmpty(at::RecordScope::FUNCTION);
    return active && active->callbacks_.size() > own_callbacks;
}

}  // namespace aclsim
