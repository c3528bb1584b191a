// Copies and fills.
#include <cstring>

#include "runtime/api/objects.h"
#include "runtime/base/python.h"
#include "runtime/base/settings.h"
#include "runtime/device/races.h"
#include "runtime/device/work.h"
#include "runtime/values/values.h"

namespace aclsim {
namespace {

struct Transfer {
    void *to;
    size_t capacity;
    const void *from;
    size_t size;
    int kind;
};

bool is_pageable(const void *address) {
    return !Memory::is_device_address(address) && !memory().find(address);
}

// Older releases refuse a copy or fill of no bytes.
bool succeeds_at_once(size_t size) { return size == 0 && settings().cann >= Cann::v9_1; }

void validate_size(size_t size, size_t capacity) {
    require(size > 0, ACL_ERROR_RT_PARAM_INVALID, "the size is zero");
    require(size <= capacity, ACL_ERROR_RT_PARAM_INVALID, "the destination is too short");
}

void validate_range(const void *address, size_t size, const Actor &actor) {
    if (!is_pageable(address)) memory().holding({address, size}, actor);
}

void validate(const Transfer &transfer, const Actor &actor) {
    require_given(transfer.to, "the destination");
    require_given(transfer.from, "the source");
    require(transfer.kind >= ACL_MEMCPY_HOST_TO_HOST &&
                transfer.kind <= ACL_MEMCPY_HOST_TO_BUF_TO_DEVICE,
            ACL_ERROR_INVALID_PARAM, "the kind of copy is unknown");
    validate_size(transfer.size, transfer.capacity);
    validate_range(transfer.to, transfer.size, actor);
    validate_range(transfer.from, transfer.size, actor);
}

// The runtime corrects the direction where it knows both addresses, and checks it otherwise.
void validate_asynchronous_direction(const Transfer &transfer) {
    const bool to_device = Memory::is_device_address(transfer.to);
    const bool from_device = Memory::is_device_address(transfer.from);
    require(to_device || from_device, ACL_ERROR_RT_FEATURE_NOT_SUPPORT,
            "there is no asynchronous copy from host memory to host memory");
    if (!is_pageable(transfer.to) && !is_pageable(transfer.from)) return;
    const int actual = to_device ? ACL_MEMCPY_HOST_TO_DEVICE : ACL_MEMCPY_DEVICE_TO_HOST;
    require(transfer.kind == actual || transfer.kind >= ACL_MEMCPY_DEFAULT,
            ACL_ERROR_RT_PARAM_INVALID, "the addresses do not match the direction of the copy");
}

// A card would let the copy through. Failing here puts the kernel's failure into the exception of
// `.cpu()`, which otherwise gives only a number.
void require_card_not_stopped(const void *address) {
    const Region *region = memory().find(address);
    if (region && region->device != on_host) scheduler().require_not_stopped(region->device);
}

void *touch_from_host(const void *address, size_t size, bool writes, const Actor &host) {
    if (is_pageable(address)) return const_cast<void *>(address);
    const Footprint footprint(address, size);
    Region &region = memory().holding(footprint, host);
    if (writes) ++region.writes;
    check_host_access(region, footprint, writes, host);
    return region.host_address(footprint.begin());
}

// It waits for no stream: ordering it against device work is the caller's job.
void copy_now(const Transfer &transfer, bool holds_floats, const Actor &host) {
    const void *from = touch_from_host(transfer.from, transfer.size, false, host);
    void *to = touch_from_host(transfer.to, transfer.size, true, host);
    if (settings().shapes_only) {
        copy_values({transfer.to, transfer.size}, {transfer.from, transfer.size}, holds_floats,
                    host);
    } else {
        std::memmove(to, from, transfer.size);
    }
}

int copy(const char *call, const Transfer &transfer) {
    const char *call_site = aclsimCallSite();
    return enter(call, [&] {
        if (succeeds_at_once(transfer.size)) return;
        validate(transfer, host_actor(call, call_site));
        if (transfer.to == transfer.from) return;
        require_unsafe_calls_allowed();
        require_card_not_stopped(transfer.from);
        require_card_not_stopped(transfer.to);
        copy_now(transfer, copies_floats(), host_actor(call, call_site));
    });
}

int copy_async(const char *call, const Transfer &transfer, void *handle) {
    const HandedCall handed;
    const char *call_site = handed.call_site;
    return enter(call, [&](Lock &lock) {
        if (succeeds_at_once(transfer.size)) return;
        validate(transfer, host_actor(call, call_site));
        current_context();
        validate_asynchronous_direction(transfer);
        if (transfer.to == transfer.from) return;
        if (!is_pageable(transfer.to) && !is_pageable(transfer.from)) {
            const auto copy = make_copy(transfer.to, transfer.from, transfer.size, call_site,
                                        handed.copies_floats);
            return submit(*working_stream_at(handle), copy, lock);
        }
        // The card cannot reach pageable memory, so the call turns synchronous.
        const auto stream = stream_at(handle);
        const bool has_own_codes = settings().cann >= Cann::v9_1;
        require(!stream->capture,
                has_own_codes ? ACL_ERROR_RT_PARAM_INVALID : ACL_ERROR_RT_STREAM_CAPTURED,
                "a copy of pageable memory cannot be captured; pin the memory");
        synchronize(*stream, lock);
        require_unsafe_calls_allowed(has_own_codes ? ACL_ERROR_RT_CAPTURE_MODE_BLOCK_ASYNC
                                                   : ACL_ERROR_RT_CAPTURE_MODE_NOT_SUPPORT);
        copy_now(transfer, handed.copies_floats, host_actor(call, call_site));
    });
}

template <typename CopyOne>
int copy_batch(void **to, size_t *capacities, void **from, size_t *sizes, size_t count,
               size_t *failed, CopyOne &&copy_one) {
    if (!to || !capacities || !from || !sizes)
        return aclsimFail(ACL_ERROR_RT_PARAM_INVALID, "a list is null");
    for (size_t index = 0; index < count; ++index) {
        const int status =
            copy_one({to[index], capacities[index], from[index], sizes[index], ACL_MEMCPY_DEFAULT});
        if (status == ACL_SUCCESS) continue;
        if (failed) *failed = index;
        return status;
    }
    return ACL_SUCCESS;
}

}  // namespace

ACL_API int aclrtMemcpy(void *to, size_t capacity, const void *from, size_t size, int kind) {
    return copy(__func__, {to, capacity, from, size, kind});
}

ACL_API int aclrtMemcpyAsync(void *to, size_t capacity, const void *from, size_t size, int kind,
                             void *stream) {
    return copy_async(__func__, {to, capacity, from, size, kind}, stream);
}

ACL_API int aclrtMemcpyAsyncWithCondition(void *to, size_t capacity, const void *from, size_t size,
                                          int kind, void *stream) {
    return copy_async(__func__, {to, capacity, from, size, kind}, stream);
}

ACL_API int aclrtMemcpyBatch(void **to, size_t *capacities, void **from, size_t *sizes,
                             size_t count, void *, size_t *, size_t, size_t *failed) {
    return copy_batch(to, capacities, from, sizes, count, failed,
                      [call = __func__](const Transfer &each) { return copy(call, each); });
}

ACL_API int aclrtMemcpyBatchAsync(void **to, size_t *capacities, void **from, size_t *sizes,
                                  size_t count, void *, size_t *, size_t, size_t *failed,
                                  void *stream) {
    return copy_batch(
        to, capacities, from, sizes, count, failed,
        [&, call = __func__](const Transfer &each) { return copy_async(call, each, stream); });
}

ACL_API int aclrtMemset(void *to, size_t capacity, int32_t value, size_t size) {
    return enter(__func__, [&, call = __func__] {
        if (succeeds_at_once(size)) return;
        require_given(to, "the destination");
        if (size > 0) require_unsafe_calls_allowed();
        validate_size(size, capacity);
        const Actor host = host_actor(call, nullptr);
        void *in_memory = touch_from_host(to, size, true, host);
        if (settings().shapes_only) return fill_values({to, size}, value, host);
        std::memset(in_memory, value, size);
    });
}

ACL_API int aclrtMemsetAsync(void *to, size_t capacity, int32_t value, size_t size, void *stream) {
    const char *call_site = aclsimCallSite();
    return enter(__func__, [&, call = __func__](Lock &lock) {
        if (succeeds_at_once(size)) return;
        require_given(to, "the destination");
        validate_size(size, capacity);
        memory().holding({to, size}, host_actor(call, call_site));
        submit(*working_stream_at(stream), make_fill(to, value, size, call_site), lock);
    });
}

}  // namespace aclsim
