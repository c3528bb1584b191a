#include "runtime/base/entry.h"

#include <cstdarg>
#include <cstdio>
#include <cstring>
#include <set>
#include <utility>

#include "runtime/base/settings.h"
#include "shapes_only.h"

namespace aclsim {
namespace {

// Plain data: torch_npu still calls in after a thread's destructors have run.
thread_local int last_code = ACL_SUCCESS;
thread_local char last_message[2048];
thread_local bool message_is_unread = false;

}  // namespace

RuntimeMutex &runtime_mutex() {
    static RuntimeMutex &mutex = *new RuntimeMutex;
    return mutex;
}

void *new_handle() {
    static uintptr_t last = 0xac1000000;
    return reinterpret_cast<void *>(last += 16);
}

void say_once(const std::string &message) {
    static auto &mutex = *new std::mutex;
    static auto &said = *new std::set<std::string>;
    const std::lock_guard lock(mutex);
    if (said.insert(message).second) std::fprintf(stderr, "acl-sim: %s\n", message.c_str());
}

int record_failure(const char *call, Failure failure) {
    const bool is_capture_error = failure.code >= ACL_ERROR_RT_CAPTURE_DEPENDENCY &&
                                  failure.code <= ACL_ERROR_RT_CAPTURE_MODE_BLOCK_ASYNC;
    if (is_capture_error && planted(Fault::wrong_error_code, 0)) {
        failure.code = ACL_ERROR_RT_INTERNAL_ERROR;
    }
    return aclsimFail(failure.code, text(call, ": ", failure.message).c_str());
}

ACL_API int aclsimFail(int code, const char *message) {
    std::snprintf(last_message, sizeof last_message, "acl-sim: %s\n", message);
    message_is_unread = true;
    return last_code = code;
}

ACL_API int aclsimNotModelled(const char *name) {
    const bool is_operator = std::strncmp(name, "aclnn", 5) == 0;
    const char *advice = is_operator ? "; `acl-sim ops` lists the operators that are" : "";
    const std::string message = text(name, " is not modelled", advice);
    // Not every caller shows the recent error message.
    say_once(message);
    if (settings().shapes_only) {
        const char *call_site = RuntimeMutex::is_held_by_this_thread() ? nullptr : aclsimCallSite();
        aclsimNote(ACLSIM_NOTE_NOT_MODELLED, name, call_site, "");
    }
    // For "not supported", torch_npu would blame the driver and the firmware.
    return aclsimFail(ACL_ERROR_RT_INTERNAL_ERROR, message.c_str());
}

ACL_API int aclsimIsSimulator() { return 1; }

ACL_API const char *aclGetRecentErrMsg() {
    return std::exchange(message_is_unread, false) ? last_message : nullptr;
}

ACL_API int aclrtPeekAtLastError(int) { return last_code; }

ACL_API int aclrtGetLastError(int) { return std::exchange(last_code, ACL_SUCCESS); }

// CANN writes this log to files under the home folder, unless it is told to print it.
ACL_API void aclAppLog(int, const char *function, const char *, uint32_t, const char *format, ...) {
    static const char *const printing = std::getenv("ASCEND_SLOG_PRINT_TO_STDOUT");
    if (!printing || *printing != '1') return;
    std::va_list arguments;
    va_start(arguments, format);
    std::printf("[%s] ", function);
    std::vprintf(format, arguments);
    std::printf("\n");
    va_end(arguments);
}

}  // namespace aclsim
