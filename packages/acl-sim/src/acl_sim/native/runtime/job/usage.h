// What the processes of a job hold on each card. They share its memory and its streams.
#pragma once

#include <cstdint>

namespace aclsim {

enum class Resource { memory, hardware_queues, stream_ids, default_port, chosen_ports, count };

// Takes the amount, unless the job would then hold more than the limit.
bool take(Resource resource, int device, uint64_t amount, uint64_t limit);
void give_back(Resource resource, int device, uint64_t amount);
uint64_t used_by_job(Resource resource, int device);

struct OwnUsage {
    uint64_t now, peak;
};

OwnUsage used_by_process(Resource resource, int device);

}  // namespace aclsim
