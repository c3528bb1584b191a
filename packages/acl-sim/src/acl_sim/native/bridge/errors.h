// The two reasons for which a call is turned down when it is planned.
#pragma once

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

}  // namespace aclsim
