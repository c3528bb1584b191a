#include "runtime/hccl/topology.h"

#include <algorithm>
#include <cstdio>
#include <map>
#include <string_view>

#include "runtime/base/settings.h"
#include "runtime/hccl/abi.h"
#include "runtime/job/usage.h"

namespace aclsim {
namespace {

constexpr int cards_per_module = 8;  // of an A2
constexpr int cards_per_ring = 4;    // of the first 910
constexpr const char *roce_advice = ", unless HCCL_INTRA_ROCE_ENABLE=1";

std::string_view variable(const char *name) {
    const char *value = std::getenv(name);
    return value ? value : "";
}

// Between the modules of an A2, PCIe joins only card n to card n + 8.
bool joins_modules_by_pcie() {
    return settings().family == "910B" && variable("HCCL_INTRA_ROCE_ENABLE") != "1";
}

std::string listed(const std::vector<int> &places) {
    std::string list;
    for (const int place : places) list += text(list.empty() ? "" : ", ", place);
    return list;
}

void require_same_plane(const std::vector<int> &places) {
    std::vector<int> in_module[2];
    for (const int place : places) {
        in_module[place / cards_per_module].push_back(place % cards_per_module);
    }
    if (in_module[0].empty() || in_module[1].empty() || in_module[0] == in_module[1]) return;
    fail(HCCL_E_NOT_SUPPORT, "EI0010: cards ", listed(places),
         " are not on the same plane: a group that spans both modules needs card n + 8 for each "
         "card n",
         roce_advice);
}

void require_whole_rings(const std::vector<int> &places) {
    const size_t count = places.size();
    const bool in_one_ring = places.front() / cards_per_ring == places.back() / cards_per_ring;
    if (count == 2 * cards_per_ring || (in_one_ring && count != 3)) return;
    fail(HCCL_E_PARA, "an ", settings().soc, " cannot join cards ", listed(places),
         ": a group has all 8, or else 1, 2 or 4 within 0-3 or 4-7");
}

// The older chips ignore the variable.
std::string_view chosen_ports() {
    const bool can_choose = settings().family != "910A" && settings().family != "310P";
    return can_choose ? variable("HCCL_NPU_SOCKET_PORT_RANGE") : "";
}

Resource kind_of_port() {
    return chosen_ports().empty() ? Resource::default_port : Resource::chosen_ports;
}

uint64_t count_ports() {
    if (chosen_ports().empty()) return 1;
    if (chosen_ports() == "auto") return UINT16_MAX;
    uint64_t count = 0;
    std::istringstream list{std::string(chosen_ports())};
    for (std::string range; std::getline(list, range, ',');) {
        unsigned first = 0, last = 0;
        if (std::sscanf(range.c_str(), "%5u-%5u", &first, &last) == 1) last = first;
        if (first == 0 || last < first || last > UINT16_MAX) {
            fail(HCCL_E_PARA, "HCCL_NPU_SOCKET_PORT_RANGE: '", range, "' is not a range of ports");
        }
        count += last - first + 1;
    }
    return count;
}

struct HeldPort {
    Resource kind;
    int communicators;
};

HeldPort &port_of(int device) {
    static auto &by_device = *new std::map<int, HeldPort>;
    return by_device[device];
}

}  // namespace

void require_legal_group(std::vector<int> places) {
    std::sort(places.begin(), places.end());
    if (joins_modules_by_pcie()) require_same_plane(places);
    if (settings().family == "910A") require_whole_rings(places);
}

void require_link(int place, int other_place) {
    if (place / cards_per_module == other_place / cards_per_module) return;
    if (place % cards_per_module == other_place % cards_per_module) return;
    if (!joins_modules_by_pcie()) return;
    fail(HCCL_E_NOT_SUPPORT, "EI0010: no link joins cards ", place, " and ", other_place,
         ", which are in different modules and not on the same plane", roce_advice);
}

CardPort::CardPort(int device) : device_(device) {
    HeldPort &port = port_of(device);
    if (port.communicators == 0) {
        port.kind = kind_of_port();
        if (!take(port.kind, device, 1, count_ports())) {
            fail(HCCL_E_UNAVAIL, "EI0020: another process's HCCL job holds port ",
                 chosen_ports().empty() ? "16666" : chosen_ports(), " of card ", place_of(device),
                 "; HCCL_NPU_SOCKET_PORT_RANGE gives a card more ports");
        }
    }
    ++port.communicators;
}

CardPort::~CardPort() {
    HeldPort &port = port_of(device_);
    if (--port.communicators == 0) give_back(port.kind, device_, 1);
}

}  // namespace aclsim
