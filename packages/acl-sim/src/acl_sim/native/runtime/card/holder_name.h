// A process that uses a card holds a socket with this name and its id, which DCMI lists. The
// kernel drops the name with the process.
#pragma once

#include <cstdlib>
#include <string>

namespace aclsim {

inline std::string holder_name(int card) {
    const auto variable = [](const char *name) {
        const char *value = std::getenv(name);
        return std::string(value ? value : "");
    };
    const std::string node = variable("ACL_SIM_BOOT") + variable("ACCEL_NODE_NAME");
    const size_t node_id = std::hash<std::string>()(node);
    return "acl-sim-card-" + std::to_string(node_id) + "-" + std::to_string(card) + "-";
}

}  // namespace aclsim
