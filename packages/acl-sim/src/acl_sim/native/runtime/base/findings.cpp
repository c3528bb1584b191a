#include "runtime/base/findings.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstdio>
#include <set>
#include <unordered_set>

#include "runtime/base/entry.h"
#include "runtime/base/settings.h"

namespace aclsim {

void report_finding(const std::string &kind, const std::string &identity,
                    const std::string &details) {
    constexpr size_t most_findings = 100;
    static auto &reported = *new std::unordered_set<std::string>;
    if (!settings().check || reported.size() >= most_findings) return;
    if (!reported.insert(kind + identity).second) return;
    const char *ending = reported.size() == most_findings ? "\n  no more findings are shown" : "";
    const std::string finding = text(kind, ": ", details, ending);
    // `acl-sim run` shows what the file gets, since a test runner may hide this process's output.
    const int file = open(settings().findings.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC);
    if (file < 0 || write(file, finding.c_str(), finding.size() + 1) < 0) {
        std::fprintf(stderr, "acl-sim: %s\n", finding.c_str());
    }
    if (file >= 0) close(file);
}

const char *intern(std::string_view text) {
    static auto &mutex = *new std::mutex;
    static auto &texts = *new std::set<std::string, std::less<>>;
    const Lock lock(mutex);
    const auto found = texts.find(text);
    return (found != texts.end() ? found : texts.emplace(text).first)->c_str();
}

std::string describe_call(const char *name, const char *call_site) {
    return call_site ? text(name, " at ", call_site) : name;
}

}  // namespace aclsim
