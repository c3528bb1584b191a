// Reporting what --check finds.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace aclsim {

// One of the calls that a finding is about.
struct Party {
    std::string action;  // "read", "write", "wait"
    std::string call;
    const char *call_site;
    std::string place;  // "stream 2", "the host"
};

struct Finding {
    std::string kind;
    std::string summary;
    std::vector<Party> parties;
    std::string advice;
};

// Reports it, unless one of its kind with the same parties came before. Does nothing without
// --check.
void report(const Finding &finding);
void forget_reported_findings();

// A copy of the text that lives for ever, so that records of accesses can be small.
const char *intern(std::string_view text);

std::string json_string(std::string_view plain);

// "aclnnAdd at script.py:7", or the name alone if the call site is unknown.
std::string describe_call(std::string_view name, const char *call_site);

}  // namespace aclsim
