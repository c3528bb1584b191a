#include "runtime/device/share.h"

#include "runtime/device/memory.h"

namespace aclsim {

MemoryShare::MemoryShare(Resource kind, int device, uint64_t bytes)
    : kind_(kind), device_(device), bytes_(bytes) {
    memory().charge(device, bytes, kind);
}

MemoryShare::~MemoryShare() { memory().refund(device_, bytes_, kind_); }

}  // namespace aclsim
