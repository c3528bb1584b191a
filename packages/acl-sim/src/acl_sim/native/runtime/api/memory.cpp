// Allocation.
#include <unistd.h>

#include <cstdio>

#include "runtime/api/objects.h"
#include "runtime/base/findings.h"
#include "runtime/base/settings.h"
#include "runtime/device/races.h"
#include "runtime/device/sharing.h"
#include "runtime/job/usage.h"

namespace aclsim {
namespace {

constexpr size_t huge_page_bytes = 2 << 20;
constexpr size_t export_key_bytes = 65;

// The addresses at which each key was imported.
std::multimap<std::string, void *> &imported_keys() {
    static auto &addresses = *new std::multimap<std::string, void *>;
    return addresses;
}

Handles<PhysicalMemory> &physical_handles() {
    static auto &handles = *new Handles<PhysicalMemory>("physical memory handle");
    return handles;
}

void require_size(size_t size) { require(size > 0, ACL_ERROR_INVALID_PARAM, "the size is zero"); }

int allocate(const char *call, void **address, size_t size, bool on_card) {
    return enter(call, [&] {
        void *&result = output(address);
        require_size(size);
        const int device = current_device();  // pinned memory needs a card too
        result =
            reinterpret_cast<void *>(memory().allocate(on_card ? device : on_host, size).begin);
    });
}

// CANN frees at once, and does not wait for the work that uses the memory.
int release(const char *call, void *address, Region::Kind kind) {
    return enter(call, [&] {
        require_given(address, "the address");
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
        require_given(address, "the address");
        require_size(size);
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

ACL_API int aclrtHostGetDevicePointer(void *address, void **on_device, uint32_t) {
    return enter(__func__, [&] {
        const Region *region = memory().find(address);
        require(region && region->device == on_host && !region->freed, ACL_ERROR_RT_PARAM_INVALID,
                "the address is not in pinned or registered memory");
        output(on_device) = address;
    });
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
        const uint64_t used = used_by_job(Resource::memory, current_device());
        output(free) = settings().memory - std::min(used, settings().memory);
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
        require_size(size);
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
        require_given(properties, "the description");
        require_size(size);
        card_at(properties->location.id);
        void *&result = output(handle);
        result =
            physical_handles().add(std::make_shared<PhysicalMemory>(properties->location.id, size));
    });
}

ACL_API int aclrtMemGetAllocationGranularity(const aclrtPhysicalMemProp *properties, int option,
                                             size_t *granularity) {
    return enter(__func__, [&] {
        require_given(properties, "the description");
        require(option >= 0 && option <= ACL_RT_MEM_ALLOC_GRANULARITY_RECOMMENDED,
                ACL_ERROR_RT_PARAM_INVALID, "the kind of granularity is unknown");
        output(granularity) = huge_page_bytes;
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
        require_given(address, "the address");
        require_size(size);
        require(offset == 0, ACL_ERROR_RT_PARAM_INVALID, "the offset must be zero");
        memory().map(address, size, physical_handles().at(handle));
    });
}

ACL_API int aclrtUnmapMem(void *address) {
    return enter(__func__, [&, call = __func__] {
        require_given(address, "the address");
        Region *region = memory().find(address);
        require(region, ACL_ERROR_RT_PARAM_INVALID, "the address is not inside a reservation");
        const uint64_t size = memory().unmap(*region, reinterpret_cast<uintptr_t>(address));
        check_host_access(*region, {address, size}, true, host_actor(call, nullptr));
    });
}

// Any process may import what is exported: lists of allowed processes are not enforced.
ACL_API int aclrtIpcMemGetExportKey(void *address, size_t size, char *key, size_t length,
                                    uint64_t) {
    return enter(__func__, [&] {
        require(key && length >= export_key_bytes, ACL_ERROR_RT_PARAM_INVALID,
                "the buffer for the key is too short");
        Region &region = memory().starting_at(address, Region::Kind::device);
        require(size <= region.size, ACL_ERROR_RT_PARAM_INVALID,
                "the range is longer than its allocation");
        if (!region.exported) {
            region.exported = std::make_shared<Export>(memory().make_shareable(region), 0,
                                                       region.size, region.device);
        }
        std::fill_n(key, length, '\0');
        std::to_string(region.exported->handle).copy(key, length - 1);
    });
}

ACL_API int aclrtIpcMemImportByKey(void **address, const char *key, uint64_t) {
    return enter(__func__, [&] {
        void *&result = output(address);
        require_given(key, "the key");
        const auto physical = import_memory(std::strtoull(key, nullptr, 10), {});
        result = reinterpret_cast<void *>(memory().import(*physical).begin);
        imported_keys().emplace(key, result);
    });
}

// The exporter closes its key too. Its memory stays shareable until it is freed.
ACL_API int aclrtIpcMemClose(const char *key) {
    return enter(__func__, [&, call = __func__] {
        require_given(key, "the key");
        if (const auto imported = imported_keys().extract(key)) {
            memory().release(memory().starting_at(imported.mapped(), Region::Kind::imported), call);
        }
    });
}

ACL_API int aclrtMemExportToShareableHandle(void *handle, int, uint64_t, uint64_t *shareable) {
    return enter(__func__, [&] {
        PhysicalMemory &physical = *physical_handles().at(handle);
        if (!physical.exported) {
            physical.exported = std::make_shared<Export>(physical.file, physical.file_offset,
                                                         physical.size, physical.device);
            memory().note_export(physical);
        }
        output(shareable) = physical.exported->handle;
    });
}

ACL_API int aclrtMemImportFromShareableHandle(uint64_t shareable, int32_t device, void **handle) {
    return enter(__func__, [&] {
        card_at(device);
        void *&result = output(handle);
        result = physical_handles().add(import_memory(shareable, device));
    });
}

}  // namespace aclsim
