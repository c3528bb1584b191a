// Device and pinned memory. A device address is not a host address: the CPU faults on it.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <string>

#include "runtime/job/shared_file.h"
#include "runtime/job/usage.h"
#include "runtime/shadow/shadow.h"
#include "runtime/values/value_map.h"

namespace aclsim {

constexpr int on_host = -1;

// Memory that can be mapped into a reservation, as expandable segments do.
struct PhysicalMemory {
    PhysicalMemory(int device, uint64_t size);
    // Another process's, which pays for it.
    PhysicalMemory(int device, uint64_t size, std::shared_ptr<SharedFile> file, uint64_t offset)
        : device(device), size(size), file(std::move(file)), file_offset(offset) {}
    PhysicalMemory(const PhysicalMemory &) = delete;
    ~PhysicalMemory();

    int device;
    uint64_t size;
    std::shared_ptr<SharedFile> file;
    uint64_t file_offset;
    bool is_own = false, was_mapped = false;
    std::shared_ptr<struct Export> exported = nullptr;
};

constexpr const char *memory_file_name = "acl-sim-memory";

// The copies to and from a page of pinned memory that the host has not waited for.
struct PendingCopies {
    int reading = 0, writing = 0;
};

struct Region {
    enum class Kind { device, reservation, pinned, registered, imported };

    Kind kind;
    int device;  // on_host for host memory; for a reservation, that of its latest mapping
    uintptr_t begin;
    uint64_t size;
    char *host;
    uint64_t number;
    bool freed = false;
    const char *freed_by = nullptr;
    uint64_t writes = 0;  // by the runtime, to tell them from the CPU's own
    std::map<uintptr_t, std::shared_ptr<PhysicalMemory>> mappings = {};
    Shadow shadow = {};
    // By page. Only pinned memory under --check has it, and `host` is then a second mapping.
    std::shared_ptr<std::vector<PendingCopies>> pending_copies = nullptr;
    std::shared_ptr<Export> exported = nullptr;
    // For --shapes-only. The record says nothing of memory that another process can reach.
    ValueMap values = {};
    bool is_shared = false;

    uintptr_t end() const { return begin + size; }
    char *host_address(uintptr_t address) const { return host + (address - begin); }
    bool is_mapped(uintptr_t from, uintptr_t to) const;
    std::string describe() const;
};

class Memory {
public:
    Region &allocate(int device, uint64_t size);
    Region &reserve(uint64_t size);
    Region &register_host(void *address, uint64_t size);
    Region &import(const PhysicalMemory &physical);
    // Moves plain device memory into a file, with its contents, so that others can map it.
    std::shared_ptr<SharedFile> make_shareable(Region &region);
    void release(Region &region, const char *call);
    void map(void *address, uint64_t size, std::shared_ptr<PhysicalMemory> physical);
    // Takes the mapping at `address` away, and returns its size.
    uint64_t unmap(Region &reservation, uintptr_t address);

    // The region, live or lately freed, that holds the address.
    Region *find(uintptr_t address);
    Region *find(const void *address) { return find(reinterpret_cast<uintptr_t>(address)); }
    // The live region of that kind that starts at the address.
    Region &starting_at(const void *address, Region::Kind kind);
    // The live region that holds all of the footprint. Anything else is a finding and a failure.
    Region &holding(const Footprint &footprint, const Actor &actor);

    void forget_accesses();

    void note_export(const PhysicalMemory &physical);

    void charge(int device, uint64_t bytes, Resource kind = Resource::application_memory);
    void refund(int device, uint64_t bytes, Resource kind = Resource::application_memory);
    static bool is_device_address(const void *address);

private:
    Region &add(Region::Kind kind, int device, uint64_t size, char *host);
    Region &allocate_pinned(uint64_t size);

    std::map<uintptr_t, Region> regions_;
    std::deque<uintptr_t> lately_freed_;
    uint64_t allocations_ = 0, device_addresses_used_ = 0;
};

Memory &memory();

}  // namespace aclsim
