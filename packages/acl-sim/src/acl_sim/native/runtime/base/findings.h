// Reporting what --check finds.
#pragma once

#include <string>
#include <string_view>

namespace aclsim {

// Prints the finding, once for each identity, and tells `acl-sim run`. Does nothing without
// --check.
void report_finding(const std::string &kind, const std::string &identity,
                    const std::string &details);

// A copy of the text that lives for ever, so that records of accesses can be small.
const char *intern(std::string_view text);

// "aclnnAdd at script.py:7", or the name alone if the call site is unknown.
std::string describe_call(const char *name, const char *call_site);

}  // namespace aclsim
