#include "runtime/base/findings.h"

#include <unistd.h>

#include <cstdio>
#include <unordered_set>

#include "runtime/base/delivery.h"
#include "runtime/base/entry.h"
#include "runtime/base/settings.h"

namespace aclsim {
namespace {

std::unordered_set<std::string> &reported() {
    static auto &identities = *new std::unordered_set<std::string>;
    return identities;
}

std::vector<std::string> frames_of(const char *call_site) {
    std::vector<std::string> frames;
    std::istringstream lines(call_site ? call_site : "");
    for (std::string line; std::getline(lines, line);) frames.push_back(line);
    return frames;
}

// A loop that takes a new stream each time round is still one finding.
std::string identity_of(const Finding &finding) {
    std::string identity = finding.kind + (finding.parties.empty() ? finding.summary : "");
    for (const Party &party : finding.parties) {
        identity += party.action + party.call + (party.call_site ? party.call_site : party.place);
    }
    return identity;
}

std::string as_text(const Finding &finding) {
    const bool is_pair = finding.kind == "race";
    std::string lines = text(finding.kind, ": ", finding.summary);
    for (const Party &party : finding.parties) {
        const bool is_first = &party == &finding.parties.front();
        const char *label = is_first ? "first:  " : "second: ";
        lines += text("\n  ", is_pair ? label : "", party.action, " by ",
                      describe_call(party.call, party.call_site), ", on ", party.place);
        const auto frames = frames_of(party.call_site);
        for (size_t index = 1; index < frames.size(); ++index) {
            lines += "\n            called from " + frames[index];
        }
    }
    return finding.advice.empty() ? lines : lines + "\n  to fix it: " + finding.advice;
}

template <typename Items, typename Write>
std::string json_list(const Items &items, Write write) {
    std::string json;
    for (const auto &item : items) json += (json.empty() ? "" : ", ") + write(item);
    return '[' + json + ']';
}

std::string party_as_json(const Party &party) {
    return text(R"({"action": )", json_string(party.action), R"(, "call": )",
                json_string(party.call), R"(, "place": )", json_string(party.place),
                R"(, "frames": )", json_list(frames_of(party.call_site), json_string), "}");
}

std::string as_json(const Finding &finding) {
    return text(R"({"kind": )", json_string(finding.kind), R"(, "summary": )",
                json_string(finding.summary), R"(, "parties": )",
                json_list(finding.parties, party_as_json), R"(, "advice": )",
                json_string(finding.advice), R"(, "process": )", getpid(), R"(, "text": )",
                json_string(as_text(finding)), "}\n");
}

}  // namespace

std::string json_string(std::string_view plain) {
    std::string json = "\"";
    for (const unsigned char each : plain) {
        char escape[8];
        std::snprintf(escape, sizeof escape, "\\u%04x", each);
        const bool is_special = each < ' ' || each == '"' || each == '\\';
        json += is_special ? std::string(escape) : std::string(1, each);
    }
    return json + '"';
}

void report(const Finding &finding) {
    if (!settings().check || !reported().insert(identity_of(finding)).second) return;
    if (!send_to_collector(as_json(finding))) report_alone(as_text(finding));
}

void forget_reported_findings() { reported().clear(); }

const char *intern(std::string_view text) {
    static auto &mutex = *new std::mutex;
    static auto &texts = *new std::unordered_set<std::string_view>;
    const std::lock_guard lock(mutex);
    const auto found = texts.find(text);
    if (found != texts.end()) return found->data();
    return texts.emplace(*new std::string(text)).first->data();
}

std::string describe_call(std::string_view name, const char *call_site) {
    if (!call_site) return std::string(name);
    const std::string_view lines = call_site;
    return text(name, " at ", lines.substr(0, lines.find('\n')));
}

}  // namespace aclsim
