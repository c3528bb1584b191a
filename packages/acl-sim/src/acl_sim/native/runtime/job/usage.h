// What the processes of a job hold on each card. They share its memory and its streams.
#pragma once

#include <cstdint>

namespace aclsim {

enum class Resource {
    memory,
    hardware_queues,
    stream_ids,
    default_port,
    chosen_ports,
    // These are parts of `memory`.
    application_memory,
    context_memory,
    graph_memory,
    communicator_memory,
    reserved_by_torch,
    allocated_by_torch,
    count
};

// Takes the amount, unless the job would then hold more than the limit.
bool take(Resource resource, int device, uint64_t amount, uint64_t limit);
void give_back(Resource resource, int device, uint64_t amount);
// For a resource that has no limit of its own.
void count_usage(Resource resource, int device, int64_t change);
uint64_t used_by_job(Resource resource, int device);

struct OwnUsage {
    uint64_t now, peak;
};

OwnUsage used_by_process(Resource resource, int device);

}  // namespace aclsim
