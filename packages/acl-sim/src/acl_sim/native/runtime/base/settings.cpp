#include "runtime/base/settings.h"

#include <algorithm>
#include <cstdlib>
#include <sstream>

namespace aclsim {
namespace {

std::string text_setting(const std::string &name, const char *otherwise) {
    const char *value = std::getenv(("ACL_SIM_" + name).c_str());
    return value && *value ? value : otherwise;
}

int64_t number_setting(const std::string &name, const char *otherwise) {
    return std::strtoll(text_setting(name, otherwise).c_str(), nullptr, 10);
}

// As in CANN, the list ends at its first entry that is not a card.
std::vector<int> read_visible_cards(int installed) {
    std::vector<int> cards;
    if (const char *chosen = std::getenv("ASCEND_RT_VISIBLE_DEVICES")) {
        std::istringstream list(chosen);
        for (int card = 0; std::isdigit(list.peek()) && list >> card && card < installed;) {
            if (!cards.empty() && card <= cards.back()) return {};  // it must ascend
            cards.push_back(card);
            if (list.get() != ',') break;
        }
        return cards;
    }
    for (int card = 0; card < installed; ++card) cards.push_back(card);
    return cards;
}

Fault fault_named(std::string wanted) {
    std::replace(wanted.begin(), wanted.end(), '-', '_');
#define FAULT(name, description) \
    if (wanted == #name) return Fault::name;
#include "runtime/base/faults.def"
#undef FAULT
    return Fault::none;
}

Settings read_settings() {
    Settings read;
    read.soc = text_setting("CHIP_NAME", "Ascend910B3");
    read.installed_cards = number_setting("CARDS", "1");
    read.memory = number_setting("MEMORY_BYTES", "68719476736");
    read.cube_cores = number_setting("CUBE_CORES", "20");
    read.vector_cores = number_setting("VECTOR_CORES", "40");
    read.l2_bytes = number_setting("L2_BYTES", "201326592");
    read.stream_limit = number_setting("STREAM_LIMIT", "1984");
    const std::string schedule = text_setting("SCHEDULE", "lazy");
    read.schedule = schedule == "eager"    ? Schedule::eager
                    : schedule == "random" ? Schedule::random
                                           : Schedule::lazy;
    read.seed = number_setting("SEED", "0");
    read.check = number_setting("CHECK", "0") != 0;
    read.patience = std::atof(text_setting("PATIENCE", "5").c_str());
    read.findings = text_setting("FINDINGS", "");
    read.fault = fault_named(text_setting("FAULT", ""));
    read.fault_card = number_setting("FAULT_CARD", "-1");
    return read;
}

}  // namespace

const Settings &settings() {
    // Never destroyed, like all state here: other threads may still call in while the process
    // exits.
    static const Settings &instance = *new Settings(read_settings());
    return instance;
}

const std::vector<int> &visible_cards() {
    static const auto &cards = *new std::vector(read_visible_cards(settings().installed_cards));
    return cards;
}

bool planted(Fault fault, int device) {
    const Settings &chosen = settings();
    if (chosen.fault != fault) return false;
    return chosen.fault_card < 0 || chosen.fault_card == visible_cards().at(device);
}

}  // namespace aclsim
