#pragma once

#include <ATen/record_function.h>
#include <c10/core/GradMode.h>
#include <c10/core/impl/LocalDispatchKeySet.h>

namespace aclsim {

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
        if (at::hasCallbacks()) no_profiling_.emplace();  // the guard itself is slow
    }
};

}  // namespace aclsim
