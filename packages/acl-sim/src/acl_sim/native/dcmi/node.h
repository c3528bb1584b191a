// The simulated node, as `acl-sim run` describes it in variables.
#pragma once

#include <string>
#include <vector>

namespace aclsim {

struct Card {
    int logical;   // what a process calls it
    int physical;  // its number in the whole node, which differs in a container
    int npu, chip;

    bool has_fault(const char *name) const;
    // The living processes that have run work on it.
    std::vector<int> processes() const;
};

std::string setting(const char *name);
std::string node_name();
bool is_family(const char *family);
double seconds_since_boot();
const std::vector<Card> &cards();

}  // namespace aclsim
