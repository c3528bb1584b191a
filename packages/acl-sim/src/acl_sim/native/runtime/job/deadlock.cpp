#include "runtime/job/deadlock.h"

#include <cstring>
#include <map>

namespace aclsim {
namespace {

bool is_stalled(const Process &process) {
    const Presence &presence = process.presence;
    return presence.stall.is_published && presence.stall.changes_seen == presence.changes.rings();
}

void read_parties(const Stall &stall, std::vector<Party> &parties) {
    const char *next = stall.parties;
    const auto field = [&] {
        const std::string value = next;
        next += value.size() + 1;
        return value;
    };
    while (*next) {
        const std::string action = field(), call = field(), call_site = field(), place = field();
        parties.push_back({action, call, call_site.empty() ? nullptr : intern(call_site), place});
    }
}

}  // namespace

void publish_stall(const Processes &awaited, const std::vector<Party> &stopped) {
    if (is_stalled(*Process::self())) return;
    Presence &presence = Process::self()->presence;
    Stall &stall = presence.stall;
    stall.is_published = false;
    stall.changes_seen = presence.changes.rings();
    stall.awaited_count = std::min(awaited.size(), Stall::most_awaited);
    for (size_t index = 0; index < stall.awaited_count; ++index) {
        stall.awaited[index] = awaited[index]->address;
    }
    std::string fields;
    for (const Party &party : stopped) {
        const std::string entry = party.action + '\0' + party.call + '\0' +
                                  (party.call_site ? party.call_site : "") + '\0' + party.place +
                                  '\0';
        if (fields.size() + entry.size() < sizeof stall.parties) fields += entry;
    }
    std::memcpy(stall.parties, fields.c_str(), fields.size() + 1);
    stall.is_published = true;
}

void withdraw_stall() { Process::self()->presence.stall.is_published = false; }

std::optional<std::vector<Party>> find_deadlock() {
    std::map<int32_t, std::shared_ptr<Process>> involved;
    std::vector<FileAddress> unvisited{Process::self()->address};
    while (!unvisited.empty()) {
        const auto process = Process::at(unvisited.back());
        unvisited.pop_back();
        if (!process || !is_stalled(*process)) return {};
        if (!involved.emplace(process->address.pid, process).second) continue;
        const Stall &stall = process->presence.stall;
        unvisited.insert(unvisited.end(), stall.awaited, stall.awaited + stall.awaited_count);
    }
    std::vector<Party> parties;
    for (const auto &[pid, process] : involved) read_parties(process->presence.stall, parties);
    // One may have moved on while the others were read.
    for (const auto &[pid, process] : involved) {
        if (!is_stalled(*process)) return {};
    }
    return parties;
}

}  // namespace aclsim
