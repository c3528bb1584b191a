#pragma once

#include <ATen/record_function.h>
#include <c10/core/GradMode.h>
#include <c10/core/impl/LocalDispatchKeySet.h>

namespace aclsim {

// Whether a profiler, or anything else but task_queue.cpp, would be told of operators.
bool are_operators_observed();

// A row's code runs on any thread, and must not see its autograd, autocast or Python modes.
class PlainCpuScope {
    static c10::DispatchKeySet excluded() {
        return c10::autograd_dispatch_keyset_with_ADInplaceOrView | c10::autocast_dispatch_keyset |
               c10::python_ks;
    }
    c10::impl::ForceDispatchKeyGuard keys_{c10::DispatchKeySet(c10::DispatchKey::BackendSelect),
                                           excluded()};
    c10::NoGradGuard no_grad_;
    std::optional<at::DisableRecordFunctionGuard> no_profiling_;

public:
    PlainCpuScope() {
        if (are_operators_observed()) no_profiling_.emplace();  // the guard itself is slow
    }
};

}  // namespace aclsim
