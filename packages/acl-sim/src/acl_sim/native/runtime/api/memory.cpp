// Allocation.
#include <unistd.h>

#include "runtime/api/objects.h"
#include "runtime/base/findings.h"
#include "runtime/base/settings.h"
#include "runtime/device/races.h"

namespace aclsim {
namespace {

Handles<PhysicalMemory> &physical_handles() {
    static auto &handles =
        *new Handles<PhysicalMemory>("physical memory handle", ACL_ERROR_RT_INVALID_HANDLE);
    return handles;
}

int allocate(const char *call, void **address, size_t size, bool on_card) {
    return enter(call, [&] {
        void *&result = output(address);
        result = reinterpret_cast<void *>(
            memory().allocate(on_card ? current_device() : on_host, size).begin);
    });
}

// CANN frees at once, and does not wait for the work that uses the memory.
int release(const char *call, void *address, Region::Kind kind) {
    return enter(call, [&] {
        Region &region = memory().starting_at(address, kind);
        check_host_access(region, {address, region.size}, true, host_actor(call, nullptr));
        memory().release(region, call);
    });
}

}  // namespace

ACL_API int aclrtMalloc(void **address, size_t size, int) {
    return allocate(__func__, address, size, true);
}

ACL_API int aclrtMallocAlign32(void **address, size_t size, int) {
    return allocate(__func__, address, size, true);
}

ACL_API int aclrtMallocHost(void **address, size_t size) {
    return allocate(__func__, address, size, false);
}

ACL_API int aclrtMallocHostWithCfg(void **address, uint64_t size, void *) {
    return allocate(__func__, address, size, false);
}

ACL_API int aclrtFree(void *address) { return release(__func__, address, Region::Kind::device); }

ACL_API int aclrtFreeHost(void *address) {
    return release(__func__, address, Region::Kind::pinned);
}

ACL_API int aclrtHostRegisterV2(void *address, uint64_t size, uint32_t) {
    return enter(__func__, [&] {
        const Region *region = memory().find(address);
        const bool is_pinned = region && region->kind == Region::Kind::pinned && !region->freed;
        if (!is_pinned) memory().register_host(address, size);
    });
}

// Kernels reach pinned memory at its host address.
ACL_API int aclrtHostRegister(void *address, uint64_t size, int, void **on_device) {
    const int status = aclrtHostRegisterV2(address, size, 0);
    return status != ACL_SUCCESS ? status : enter(__func__, [&] { output(on_device) = address; });
}

ACL_API int aclrtHostUnregister(void *address) {
    {
        const Lock lock(runtime_mutex());
        const Region *region = memory().find(address);
        if (region && region->kind == Region::Kind::pinned) return ACL_SUCCESS;  // it stays pinned
    }
    return release(__func__, address, Region::Kind::registered);
}

ACL_API int aclrtGetMemInfo(int, size_t *free, size_t *total) {
    return enter(__func__, [&] {
        output(free) = settings().memory - memory().used(current_device());
        output(total) = settings().memory;
    });
}

ACL_API int aclrtPointerGetAttributes(const void *address, aclrtPtrAttributes *attributes) {
    return enter(__func__, [&] {
        const Region *region = memory().find(address);
        aclrtMemLocation location{0, ACL_MEM_LOCATION_TYPE_UNREGISTERED};
        if (region && !region->freed) {
            location.type = region->device == on_host ? ACL_MEM_LOCATION_TYPE_HOST
                                                      : ACL_MEM_LOCATION_TYPE_DEVICE;
            location.id = std::max(region->device, 0);
        }
        output(attributes) = {location, static_cast<uint32_t>(getpagesize()), {}};
    });
}

ACL_API int aclrtReserveMemAddress(void **address, size_t size, size_t, void *wanted, uint64_t) {
    if (wanted) return aclsimNotModelled("reserving a chosen address");
    return enter(__func__, [&] {
        void *&result = output(address);
        result = reinterpret_cast<void *>(memory().reserve(size).begin);
    });
}

ACL_API int aclrtReleaseMemAddress(void *address) {
    return release(__func__, address, Region::Kind::reservation);
}

ACL_API int aclrtMallocPhysical(void **handle, size_t size, const aclrtPhysicalMemProp *properties,
                                uint64_t) {
    if (properties && properties->location.type != ACL_MEM_LOCATION_TYPE_DEVICE) {
        return aclsimNotModelled("physical memory on the host (pin_memory_expandable_segments)");
    }
    return enter(__func__, [&] {
        require(properties, ACL_ERROR_RT_PARAM_INVALID, "the properties are null");
        card_at(properties->location.id);
        void *&result = output(handle);
        result =
            physical_handles().add(std::make_shared<PhysicalMemory>(properties->location.id, size));
    });
}

ACL_API int aclrtFreePhysical(void *handle) {
    return enter(__func__, [&] {
        physical_handles().at(handle);
        physical_handles().remove(handle);
    });
}

ACL_API int aclrtMapMem(void *address, size_t size, size_t offset, void *handle, uint64_t) {
    return enter(__func__, [&] {
        require(offset == 0, ACL_ERROR_RT_PARAM_INVALID, "the offset must be zero");
        memory().map(address, size, physical_handles().at(handle));
    });
}

ACL_API int aclrtUnmapMem(void *address) {
    return enter(__func__, [&, call = __func__] {
        Region *region = memory().find(address);
        require(region, ACL_ERROR_RT_PARAM_INVALID, "the address is not inside a reservation");
        const uint64_t size = memory().unmap(*region, reinterpret_cast<uintptr_t>(address));
        check_host_access(*region, {address, size}, true, host_actor(call, nullptr));
    });
}

}  // namespace aclsim
