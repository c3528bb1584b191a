// Host functions in stream order.
#include <pthread.h>

#include <condition_variable>
#include <future>

#include "runtime/api/objects.h"
#include "runtime/base/settings.h"

namespace aclsim {
namespace {

using Callback = void (*)(void *);
constexpr const char *one_kind_of_callback =
    "a stream takes either aclrtLaunchHostFunc or a subscribed thread, not both";

// Callbacks that are due, waiting for their subscribed thread to call aclrtProcessReport.
struct Mailbox {
    std::deque<std::packaged_task<void()>> due;
    std::condition_variable_any arrived;
};

std::map<uint64_t, Mailbox> &mailboxes() {
    static auto &by_thread = *new std::map<uint64_t, Mailbox>;
    return by_thread;
}

void call_on_thread(uint64_t thread, Callback callback, void *data, bool blocks) {
    std::packaged_task<void()> task([=] { callback(data); });
    const auto done = task.get_future();
    {
        const Lock lock(runtime_mutex());
        mailboxes()[thread].due.push_back(std::move(task));
        mailboxes()[thread].arrived.notify_one();
    }
    if (blocks) done.wait();
}

void submit_host_code(Stream &stream, const char *call, std::function<void()> code, Lock &lock) {
    if (!stream.capture && planted(Fault::early_callback, stream.device())) {
        const auto aside = std::make_shared<Queue>(stream.device(), false);
        scheduler().issue(*aside, make_host_function(call, std::move(code)));
        return issue_wait(*stream.queue, issue_mark(*aside));
    }
    submit(stream, make_host_function(call, std::move(code)), lock);
}

}  // namespace

ACL_API int aclrtLaunchHostFunc(void *handle, Callback callback, void *data) {
    return enter(__func__, [&, call = __func__](Lock &lock) {
        require(callback, ACL_ERROR_RT_PARAM_INVALID, "the function is null");
        const auto stream = working_stream_at(handle);
        require(!stream->callback_thread, ACL_ERROR_RT_STREAM_SUBSCRIBE, one_kind_of_callback);
        stream->has_host_functions = true;
        submit_host_code(*stream, call, [=] { callback(data); }, lock);
    });
}

ACL_API int aclrtLaunchCallback(Callback callback, void *data, int blocking, void *handle) {
    return enter(__func__, [&, call = __func__](Lock &lock) {
        require(callback, ACL_ERROR_RT_PARAM_INVALID, "the function is null");
        const auto stream = working_stream_at(handle);
        require(!stream->has_host_functions, ACL_ERROR_RT_STREAM_SUBSCRIBE, one_kind_of_callback);
        require(stream->callback_thread.has_value(), ACL_ERROR_RT_STREAM_NO_CB_REG,
                "no thread is subscribed to the stream");
        const uint64_t thread = *stream->callback_thread;
        const bool blocks = blocking == ACL_CALLBACK_BLOCK;
        submit_host_code(
            *stream, call, [=] { call_on_thread(thread, callback, data, blocks); }, lock);
    });
}

ACL_API int aclrtSubscribeReport(uint64_t thread, void *handle) {
    return enter(__func__, [&] {
        const auto stream = stream_at(handle);
        require(!stream->has_host_functions, ACL_ERROR_RT_STREAM_SUBSCRIBE, one_kind_of_callback);
        auto &subscribed = stream->callback_thread;
        require(!subscribed, ACL_ERROR_RT_STREAM_SUBSCRIBE,
                "a thread is already subscribed to the stream");
        subscribed = thread;
    });
}

ACL_API int aclrtUnSubscribeReport(uint64_t thread, void *handle) {
    return enter(__func__, [&] {
        auto &subscribed = stream_at(handle)->callback_thread;
        require(subscribed == thread, ACL_ERROR_RT_STREAM_SUBSCRIBE,
                "the thread is not subscribed to the stream");
        subscribed.reset();
    });
}

ACL_API int aclrtProcessReport(int32_t timeout_ms) {
    return enter(__func__, [&](Lock &lock) {
        Mailbox &mailbox = mailboxes()[pthread_self()];
        const auto has_mail = [&] { return !mailbox.due.empty(); };
        if (const Deadline deadline = deadline_after(timeout_ms)) {
            require(mailbox.arrived.wait_until(lock, *deadline, has_mail),
                    ACL_ERROR_RT_REPORT_TIMEOUT, "no callback came in time");
        }
        mailbox.arrived.wait(lock, has_mail);
        auto task = std::move(mailbox.due.front());
        mailbox.due.pop_front();
        lock.unlock();
        task();
    });
}

}  // namespace aclsim
