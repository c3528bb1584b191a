// What only torch_npu knows, for the summary and for --shapes-only: its allocator's blocks, the
// types of its copies, and the collectives that never reach HCCL. The runtime loads this at
// aclInit.
#pragma once

#include <ATen/record_function.h>

#include "shapes_only.h"

namespace aclsim {

// In allocator.cpp. The call site is that of the operator that this thread is in.
extern thread_local const char *operator_site;
void watch_allocator();
void count_last_allocation();

// In fake_groups.cpp. Called at the start of a collective: the tensors that it will only pretend to
// fill, if its group is fake.
std::vector<at::Tensor> pretended_results(const at::RecordFunction &collective);

// In marks.cpp.
using Mark = void (*)(const aclsimAccess &view);
void doubt(const aclsimAccess &view);
void drop(const aclsimAccess &view);
void mark_in_stream_order(const char *call, const at::Tensor &tensor, Mark mark);

}  // namespace aclsim
