// The part of a card's memory that a context, a graph or a communicator holds while this lives.
#pragma once

#include "runtime/job/usage.h"

namespace aclsim {

class MemoryShare {
public:
    MemoryShare(Resource kind, int device, uint64_t bytes);
    MemoryShare(const MemoryShare &) = delete;
    ~MemoryShare();

private:
    const Resource kind_;
    const int device_;
    const uint64_t bytes_;
};

}  // namespace aclsim
