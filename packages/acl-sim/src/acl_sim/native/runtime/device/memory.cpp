#include "runtime/device/memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <utility>

#include "runtime/base/entry.h"
#include "runtime/base/findings.h"
#include "runtime/base/settings.h"
#include "runtime/card/card.h"
#include "runtime/summary/ledger.h"

namespace aclsim {
namespace {

// Above what x86-64 and aarch64 map. Addresses are never reused, so a stale one is always seen.
constexpr uintptr_t first_device_address = uintptr_t{1} << 52;
constexpr uint64_t device_alignment = 2 << 20;
constexpr size_t freed_regions_remembered = 4096;

char *map_anonymous(void *place, uint64_t size, int protection) {
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (place ? MAP_FIXED : 0);
    void *host = mmap(place, size, protection, flags, -1, 0);
    if (host == MAP_FAILED)
        fail(ACL_ERROR_RT_MEMORY_ALLOCATION, "the host cannot map ", size, " bytes");
    return static_cast<char *>(host);
}

char *map_file(void *place, uint64_t size, const SharedFile &file, uint64_t offset) {
    const int flags = MAP_SHARED | (place ? MAP_FIXED : 0);
    void *host = mmap(place, size, PROT_READ | PROT_WRITE, flags, file.descriptor, offset);
    require(host != MAP_FAILED, ACL_ERROR_RT_PARAM_INVALID, "the address is not aligned to a page");
    return static_cast<char *>(host);
}

// One sparse file holds all physical memory: a file for each handle would run out of descriptors.
const std::shared_ptr<SharedFile> &physical_file() {
    static const auto &file = *new std::shared_ptr(SharedFile::create(memory_file_name, 0));
    return file;
}

std::string describe_size(uint64_t bytes) {
    return bytes % (1 << 20) ? text(bytes, " bytes") : text(bytes >> 20, " MiB");
}

}  // namespace

PhysicalMemory::PhysicalMemory(int device, uint64_t size)
    : device(device), size(size), file(physical_file()), is_own(true) {
    static uint64_t file_size = 0;
    require(size > 0 && size % getpagesize() == 0, ACL_ERROR_RT_PARAM_INVALID,
            "the size is not a positive number of pages");
    memory().charge(device, size);
    if (ftruncate(file->descriptor, file_size + size) != 0) {
        memory().refund(device, size);
        fail(ACL_ERROR_RT_MEMORY_ALLOCATION, "the host cannot provide ", size, " bytes");
    }
    file_offset = file_size;
    file_size += size;
}

PhysicalMemory::~PhysicalMemory() {
    if (!is_own) return;
    fallocate(file->descriptor, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, file_offset, size);
    memory().refund(device, size);
}

bool Region::is_mapped(uintptr_t from, uintptr_t to) const {
    if (kind != Kind::reservation) return true;
    auto mapping = mappings.upper_bound(from);
    if (mapping == mappings.begin()) return false;
    for (--mapping; mapping != mappings.end() && mapping->first <= from; ++mapping) {
        from = std::max(from, mapping->first + mapping->second->size);
        if (from >= to) return true;
    }
    return false;
}

std::string Region::describe() const {
    const std::string place = device == on_host ? "pinned" : text("card ", device);
    return text("allocation ", number, " (", place, ", ", describe_size(size), " at ",
                reinterpret_cast<void *>(begin), ")");
}

Memory &memory() {
    static Memory &instance = *new Memory;
    return instance;
}

bool Memory::is_device_address(const void *address) {
    return reinterpret_cast<uintptr_t>(address) >= first_device_address;
}

void Memory::charge(int device, uint64_t bytes, Resource kind) {
    if (take(Resource::memory, device, bytes, settings().memory)) {
        count_usage(kind, device, bytes);
        return record_charge(device, bytes);
    }
    record_shortage(device, bytes, kind != Resource::application_memory);
    const uint64_t used = std::min(used_by_job(Resource::memory, device), settings().memory);
    fail(ACL_ERROR_RT_MEMORY_ALLOCATION, "out of memory on card ", device, ": ",
         describe_size(bytes), " wanted, ", describe_size(settings().memory - used), " free");
}

void Memory::refund(int device, uint64_t bytes, Resource kind) {
    give_back(Resource::memory, device, bytes);
    give_back(kind, device, bytes);
    record_usage(device);
}

Region &Memory::add(Region::Kind kind, int device, uint64_t size, char *host) {
    uintptr_t begin = reinterpret_cast<uintptr_t>(host);
    if (device != on_host) {
        begin = first_device_address + device_addresses_used_;
        // The gap keeps an overrun from landing in the next allocation.
        device_addresses_used_ += (size / device_alignment + 2) * device_alignment;
    }
    if (kind == Region::Kind::device) memory_gained(device, host, size);
    const Region region{kind, device, begin, size, host, ++allocations_};
    return regions_.insert_or_assign(begin, region).first->second;
}

Region &Memory::allocate(int device, uint64_t size) {
    if (device == on_host) return allocate_pinned(size);
    charge(device, size);
    try {
        return add(Region::Kind::device, device, size,
                   map_anonymous(nullptr, size, PROT_READ | PROT_WRITE));
    } catch (const Failure &) {
        refund(device, size);
        throw;
    }
}

Region &Memory::allocate_pinned(uint64_t size) {
    if (!settings().check) {
        return add(Region::Kind::pinned, on_host, size,
                   map_anonymous(nullptr, size, PROT_READ | PROT_WRITE));
    }
    const auto file = SharedFile::create("acl-sim-pinned", size);
    Region &region = add(Region::Kind::pinned, on_host, size, map_file(nullptr, size, *file, 0));
    region.host = map_file(nullptr, size, *file, 0);
    region.pending_copies = std::make_shared<std::vector<PendingCopies>>(size / getpagesize() + 1);
    return region;
}

Region &Memory::import(const PhysicalMemory &physical) {
    Region &region = add(Region::Kind::imported, physical.device, physical.size,
                         map_file(nullptr, physical.size, *physical.file, physical.file_offset));
    region.is_shared = true;
    return region;
}

void Memory::note_export(const PhysicalMemory &physical) {
    if (!settings().shapes_only) return;
    for (auto &[begin, region] : regions_) {
        for (const auto &mapping : region.mappings) {
            region.is_shared |= mapping.second.get() == &physical;
        }
    }
}

std::shared_ptr<SharedFile> Memory::make_shareable(Region &region) {
    const auto file = SharedFile::create(memory_file_name, region.size);
    char *copy = map_file(nullptr, region.size, *file, 0);
    const std::vector<char> zeros(getpagesize());
    for (uint64_t start = 0; start < region.size; start += zeros.size()) {
        const uint64_t length = std::min<uint64_t>(zeros.size(), region.size - start);
        const char *page = region.host + start;
        if (std::memcmp(page, zeros.data(), length) != 0) std::memcpy(copy + start, page, length);
    }
    munmap(copy, region.size);
    map_file(region.host, region.size, *file, 0);
    region.is_shared = true;
    return file;
}

void Memory::forget_accesses() {
    for (auto &[begin, region] : regions_) region.shadow = {};
}

Region &Memory::reserve(uint64_t size) {
    require(size > 0, ACL_ERROR_RT_PARAM_INVALID, "the size is zero");
    return add(Region::Kind::reservation, 0, size, map_anonymous(nullptr, size, PROT_NONE));
}

Region &Memory::register_host(void *address, uint64_t size) {
    const uintptr_t begin = reinterpret_cast<uintptr_t>(address);
    require(address && size > 0 && !is_device_address(address), ACL_ERROR_RT_PARAM_INVALID,
            "the range is not host memory");
    require(!find(address) && regions_.lower_bound(begin) == regions_.lower_bound(begin + size),
            ACL_ERROR_RT_PARAM_INVALID, "part of the range is already pinned");
    return add(Region::Kind::registered, on_host, size, static_cast<char *>(address));
}

void Memory::release(Region &region, const char *call) {
    if (region.kind == Region::Kind::registered) {
        regions_.erase(region.begin);
        return;
    }
    require(region.mappings.empty(), ACL_ERROR_RT_PARAM_INVALID, "the range is still mapped");
    if (region.kind == Region::Kind::pinned) {
        // This keeps the address from being reused.
        map_anonymous(reinterpret_cast<void *>(region.begin), region.size, PROT_NONE);
    }
    memory_lost(region.host);
    if (reinterpret_cast<uintptr_t>(region.host) != region.begin) munmap(region.host, region.size);
    if (region.kind == Region::Kind::device) refund(region.device, region.size);
    region.pending_copies = nullptr;
    region.exported = nullptr;
    region.freed = true;
    region.freed_by = call;
    region.shadow = {};
    region.values = {};
    lately_freed_.push_back(region.begin);
    if (lately_freed_.size() > freed_regions_remembered) {
        const Region &oldest = regions_.at(lately_freed_.front());
        if (oldest.kind == Region::Kind::pinned) {
            munmap(reinterpret_cast<void *>(oldest.begin), oldest.size);
        }
        regions_.erase(lately_freed_.front());
        lately_freed_.pop_front();
    }
}

void Memory::map(void *address, uint64_t size, std::shared_ptr<PhysicalMemory> physical) {
    const uintptr_t begin = reinterpret_cast<uintptr_t>(address);
    Region *region = find(address);
    require(region && region->kind == Region::Kind::reservation && !region->freed &&
                size <= region->end() - begin,
            ACL_ERROR_RT_PARAM_INVALID, "the range is not inside a reservation");
    require(size == physical->size, ACL_ERROR_RT_PARAM_INVALID,
            "the size is not that of the handle");
    auto &mappings = region->mappings;
    require(!region->is_mapped(begin, begin + 1) &&
                mappings.lower_bound(begin) == mappings.lower_bound(begin + size),
            ACL_ERROR_RT_PARAM_INVALID, "part of the range is already mapped");
    map_file(region->host_address(begin), size, *physical->file, physical->file_offset);
    memory_gained(physical->device, region->host_address(begin), size);
    region->device = physical->device;
    region->is_shared |= physical->exported || !physical->is_own;
    // The record of its values stayed with its earlier addresses.
    const bool is_new = !std::exchange(physical->was_mapped, true);
    region->values.set(begin, begin + size, is_new ? ACLSIM_VALUES_ZERO : ACLSIM_VALUES_MADE_UP);
    mappings[begin] = std::move(physical);
}

uint64_t Memory::unmap(Region &reservation, uintptr_t address) {
    const auto mapping = reservation.mappings.find(address);
    require(mapping != reservation.mappings.end(), ACL_ERROR_RT_PARAM_INVALID,
            "no mapping starts at the address");
    const uint64_t size = mapping->second->size;
    memory_lost(reservation.host_address(address));
    map_anonymous(reservation.host_address(address), size, PROT_NONE);
    reservation.mappings.erase(mapping);
    return size;
}

Region *Memory::find(uintptr_t address) {
    auto after = regions_.upper_bound(address);
    if (after == regions_.begin()) return nullptr;
    Region &region = std::prev(after)->second;
    return address < region.end() ? &region : nullptr;
}

Region &Memory::starting_at(const void *address, Region::Kind kind) {
    Region *region = find(address);
    if (!region || region->kind != kind || region->begin != reinterpret_cast<uintptr_t>(address)) {
        fail(ACL_ERROR_RT_PARAM_INVALID, address,
             " is not the start of an allocation of this kind");
    }
    if (region->freed) {
        const std::string details =
            text(region->describe(), " was already freed by ", region->freed_by);
        report({"double free", details, {}, ""});
        fail(ACL_ERROR_RT_PARAM_INVALID, details);
    }
    return *region;
}

Region &Memory::holding(const Footprint &footprint, const Actor &actor) {
    Region *region = find(footprint.begin());
    const bool fits = region && footprint.span() <= region->end() - footprint.begin();
    if (fits && !region->freed && region->is_mapped(footprint.begin(), footprint.end())) {
        return *region;
    }
    const char *kind = fits ? "use after free" : "out of bounds";
    const std::string where =
        !region         ? "in no allocation"
        : !fits         ? "past the end of " + region->describe()
        : region->freed ? text("in ", region->describe(), ", which was freed by ", region->freed_by)
                        : "in an unmapped part of " + region->describe();
    const std::string details =
        text(describe_call(actor.call, actor.call_site), " uses ", footprint.span(), " bytes at ",
             reinterpret_cast<void *>(footprint.begin()), ", ", where);
    const char *advice = "";
    if (fits && actor.graph) {
        advice =
            "keep the memory for as long as the graph is replayed, and synchronise before freeing "
            "it";
    } else if (fits && actor.slot != host_slot) {
        advice = "synchronise that stream before the memory is freed";
    }
    report({kind, details, {actor.as_party("access")}, advice});
    fail(ACL_ERROR_RT_PARAM_INVALID, kind, ": ", details);
}

}  // namespace aclsim
