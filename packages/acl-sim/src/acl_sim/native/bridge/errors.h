// The two reasons for which a call is turned down when it is planned.
#pragma once

#include <c10/util/Exception.h>

#include <stdexcept>

namespace aclsim {

constexpr int ACLNN_ERR_PARAM_NULLPTR = 161001;
constexpr int ACLNN_ERR_PARAM_INVALID = 161002;

// A card would refuse the call, with this code.
struct Refusal : std::runtime_error {
    Refusal(int code, const std::string &reason) : runtime_error(reason), code(code) {}
    int code;
};

// A card may take the call, but the simulator cannot compute it. The text says which part.
struct NotModelled : std::runtime_error {
    using runtime_error::runtime_error;
};

inline std::string cause_of(const std::exception &error) {
    const auto *from_torch = dynamic_cast<const c10::Error *>(&error);
    if (dynamic_cast<const c10::NotImplementedError *>(&error)) {
        return c10::str("this form is not modelled (", from_torch->what_without_backtrace(), ")");
    }
    if (from_torch) return from_torch->what_without_backtrace();
    const bool is_unmodelled = dynamic_cast<const NotModelled *>(&error);
    return c10::str(error.what(), is_unmodelled ? " is not modelled" : "");
}

}  // namespace aclsim
