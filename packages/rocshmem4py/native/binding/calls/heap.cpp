#include "binding/calls/heap.hpp"

#include "binding/job/collective.hpp"

namespace rocshmem4py {

void *allocate(std::size_t bytes, std::optional<std::size_t> alignment, bool zeroed) {
    Job &job = Job::healthy();
    Collective collective(job, job.teams.front());
    // Once they agree, every PE reaches the same verdict on the request.
    collective.agree(Call::allocate, {bytes, alignment.value_or(0), zeroed});
    if (bytes == 0) fail(Cause::heap, "cannot allocate 0 bytes");
    if (alignment && (*alignment < 8 || (*alignment & (*alignment - 1)) != 0)) {
        fail(Cause::heap, "alignment ", *alignment, " is not a power of two of at least 8");
    }
    void *address = nullptr;
    {
        const WithoutGil released(job);
        address = job.transport->allocate(alignment.value_or(0), bytes, zeroed);
    }
    if (!address) {
        fail(Cause::heap, "the symmetric heap is exhausted: no room for ", bytes,
             " bytes beside the ", job.allocations.bytes_in_use(),
             " in use. Free some, or raise ROCSHMEM_HEAP_SIZE");
    }
    job.allocations.add(address, bytes);
    // No PE may write to a peer that is still zeroing.
    if (zeroed) collective.barrier(false);
    return address;
}

void release(const Region &region) {
    Job &job = Job::healthy();
    if (!region.address) return;
    const Allocations::Block block = job.allocations.require(region.address, 1, region.name);
    if (block.start != reinterpret_cast<std::uintptr_t>(region.address)) {
        fail(Cause::address, region.name, " ", static_cast<const void *>(region.address),
             " is not the start of its symmetric allocation");
    }
    Collective collective(job, job.teams.front());
    collective.agree(Call::free, {Collective::symmetric_name(block, region.address)});
    job.allocations.remove(region.address);
    const WithoutGil released(job);
    job.transport->release(region.address);
}

}  // namespace rocshmem4py
