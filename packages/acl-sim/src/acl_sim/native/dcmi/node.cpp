#include "dcmi/node.h"

#include <signal.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>

#include "runtime/card/holder_name.h"

namespace aclsim {
namespace {

std::vector<Card> read_cards() {
    std::vector<Card> found;
    std::string places = setting("CARD_PLACES");
    char *rest = places.data();
    while (const char *place = strtok_r(rest, ":", &rest)) {
        const int physical = std::atoi(place);
        Card card{static_cast<int>(found.size()), physical, physical, 0};
        if (is_family("910_93")) card.npu = physical / 2, card.chip = physical % 2;
        if (is_family("310P")) card.npu = physical + 1;  // it bears the number of its slot
        found.push_back(card);
    }
    return found;
}

}  // namespace

std::string setting(const char *name) {
    const char *value = std::getenv((std::string("ACL_SIM_") + name).c_str());
    return value ? value : "";
}

std::string node_name() {
    const char *chosen = std::getenv("ACCEL_NODE_NAME");
    if (chosen && *chosen) return chosen;
    char host[256] = {};
    gethostname(host, sizeof host - 1);
    return host;
}

bool is_family(const char *family) { return setting("CHIP_FAMILY") == family; }

double seconds_since_boot() {
    timespec now{};
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + (now.tv_nsec - std::atof(setting("BOOT").c_str())) / 1e9;
}

const std::vector<Card> &cards() {
    static const auto &all = *new std::vector(read_cards());
    return all;
}

bool Card::has_fault(const char *name) const {
    const std::string card = setting("FAULT_CARD");
    return setting("FAULT") == name && (card.empty() || std::atoi(card.c_str()) == logical);
}

std::vector<int> Card::processes() const {
    std::vector<int> found;
    if (has_fault("card-leftover-process")) found.push_back(1);
    const std::string prefix = holder_name(logical);
    FILE *sockets = std::fopen("/proc/net/unix", "re");
    if (!sockets) return found;
    for (char line[512]; std::fgets(line, sizeof line, sockets);) {
        const char *name = std::strstr(line, prefix.c_str());
        const int pid = name ? std::atoi(name + prefix.size()) : 0;
        if (pid && (kill(pid, 0) == 0 || errno == EPERM)) found.push_back(pid);
    }
    std::fclose(sockets);
    return found;
}

}  // namespace aclsim
