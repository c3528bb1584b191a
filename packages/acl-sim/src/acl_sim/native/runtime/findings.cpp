#include "findings.h"

#include <cstdio>
#include <fstream>
#include <unordered_set>

#include "entry.h"
#include "settings.h"

namespace aclsim {

void report_finding(const std::string &kind, const std::string &identity,
                    const std::string &details) {
    constexpr size_t most_findings = 100;
    static auto &reported = *new std::unordered_set<std::string>;
    if (!settings().check || reported.size() >= most_findings) return;
    if (!reported.insert(kind + identity).second) return;
    std::fprintf(stderr, "acl-sim: %s: %s\n", kind.c_str(), details.c_str());
    if (reported.size() == most_findings)
        std::fputs("acl-sim: no more findings are shown\n", stderr);
    if (!settings().findings.empty()) {
        std::ofstream(settings().findings, std::ios::app) << kind << '\n';
    }
}

const char *intern(const std::string &text) {
    static auto &mutex = *new std::mutex;
    static auto &texts = *new std::unordered_set<std::string>;
    const Lock lock(mutex);
    return texts.insert(text).first->c_str();
}

std::string describe_call(const char *name, const char *call_site) {
    return call_site ? text(name, " at ", call_site) : name;
}

}  // namespace aclsim
