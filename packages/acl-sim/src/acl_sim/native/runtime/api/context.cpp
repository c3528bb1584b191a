// Contexts, and which of them is a thread's current one.
#include <utility>

#include "runtime/api/objects.h"
#include "runtime/base/settings.h"

namespace aclsim {
namespace {

// A thread holds either a context, or a card, whose primary context it then follows.
thread_local void *thread_context = nullptr;
thread_local int thread_card = -1;

std::shared_ptr<Context> new_context(int device) {
    auto share = card_at(device).memory_of_contexts.lock();
    if (!share) {
        share = std::make_shared<MemoryShare>(Resource::context_memory, device,
                                              settings().context_memory);
        card_at(device).memory_of_contexts = share;
    }
    const auto context = std::make_shared<Context>(Context{device, share});
    context->handle = objects().contexts.add(context);
    return context;
}

void set_card(int device) {
    Card &card = card_at(device);
    if (card.times_set == 0) card.primary_context = new_context(device);
    ++card.times_set;
    thread_card = device;
    thread_context = nullptr;
}

void make_current(void *context) {
    thread_card = -1;
    thread_context = context;
}

Context *context_of_this_thread() {
    if (thread_card >= 0) return card_at(thread_card).primary_context.get();
    const auto &contexts = objects().contexts;
    return contexts.contains(thread_context) ? contexts.at(thread_context).get() : nullptr;
}

// Work that was put off may hold findings.
void run_remaining_work(int device, Lock &lock) {
    scheduler().try_to_reach(scheduler().all_work(device), lock, HostCode::leave);
}

void end_context(void *context) {
    for (const auto &[handle, graph] : Handles(objects().graphs)) {
        if (graph->context == context) discard_graph(*graph);
    }
    for (const auto &[handle, stream] : Handles(objects().streams)) {
        if (stream->context != context) continue;
        objects().streams.remove(handle);
        scheduler().close_queue(*stream->queue);
    }
    objects().contexts.remove(context);
}

}  // namespace

Context &current_context() {
    const auto &default_card = objects().default_card;
    if (default_card && thread_card < 0 && !thread_context) set_card(*default_card);
    Context *context = context_of_this_thread();
    require(context, ACL_ERROR_RT_CONTEXT_NULL,
            "this thread has no current card, or its card has been reset");
    return *context;
}

int current_device() { return current_context().device; }

void require_current_context(const Stream &stream) {
    const Context &context = current_context();
    if (stream.context == context.handle) return;
    require(stream.device() != context.device, ACL_ERROR_RT_STREAM_CONTEXT,
            "the stream belongs to another context of this card");
    fail(ACL_ERROR_RT_STREAM_CONTEXT, "the stream is on card ", stream.device(),
         ", but this thread's current card is ", context.device);
}

ACL_API int aclrtSetDevice(int32_t device) {
    return enter(__func__, [&] { set_card(device); });
}

ACL_API int aclrtGetDevice(int32_t *device) {
    return enter(__func__, [&] {
        int32_t &result = output(device);
        const auto &default_card = objects().default_card;
        result = default_card && !context_of_this_thread() ? *default_card : current_device();
    });
}

ACL_API int aclrtResetDevice(int32_t device) {
    return enter(__func__, [&](Lock &lock) {
        Card &card = card_at(device);
        require(card.times_set > 0, ACL_ERROR_RT_CONTEXT_RELEASE_ERROR, "the card is not in use");
        const bool has_graphs = objects().graphs.begin() != objects().graphs.end();
        if (has_graphs && planted(Fault::crash_at_exit, device)) std::abort();
        run_remaining_work(device, lock);
        if (--card.times_set > 0) return;
        end_context(std::exchange(card.primary_context, nullptr)->handle);
        scheduler().reset_card(device);
        thread_card = -1;
    });
}

ACL_API int aclrtCreateContext(void **context, int32_t device) {
    return enter(__func__, [&] {
        void *&result = output(context);
        card_at(device);
        result = new_context(device)->handle;
        make_current(result);
    });
}

ACL_API int aclrtDestroyContext(void *handle) {
    return enter(__func__, [&](Lock &lock) {
        const auto context = objects().contexts.at(handle);
        require(context != card_at(context->device).primary_context, ACL_ERROR_RT_CONTEXT_NULL,
                "only aclrtResetDevice ends a card's primary context");
        run_remaining_work(context->device, lock);
        end_context(handle);
        if (thread_context == handle) thread_context = nullptr;
    });
}

ACL_API int aclrtGetCurrentContext(void **context) {
    return enter(__func__, [&] {
        void *&result = output(context);
        result = current_context().handle;
    });
}

ACL_API int aclrtSetCurrentContext(void *context) {
    return enter(__func__, [&] { make_current(objects().contexts.at(context)->handle); });
}

ACL_API int aclrtGetPrimaryCtxState(int32_t device, uint32_t *, int32_t *active) {
    return enter(__func__, [&] { output(active) = card_at(device).times_set > 0; });
}

}  // namespace aclsim
