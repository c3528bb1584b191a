// How a finding leaves the process.
#pragma once

#include <string>

namespace aclsim {

// To `acl-sim run` or the pytest plugin. Returns false if neither can be reached.
bool send_to_collector(const std::string &line);

// Prints the finding, and turns an exit status of 0 into the one that `acl-sim run` would give.
void report_alone(const std::string &text);

}  // namespace aclsim
