// What HCCL's calls share.
#pragma once

#include "runtime/hccl/operation.h"

namespace aclsim {

// In api_communicators.cpp.
std::shared_ptr<Communicator> communicator_at(void *handle);
// Gives the operation to the stream, or keeps it until this thread's group ends.
void launch(std::shared_ptr<Operation> operation, void *stream, bool is_point_to_point, Lock &lock);

}  // namespace aclsim
