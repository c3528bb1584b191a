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

std::vector<std::string> list_setting(const std::string &name) {
    std::vector<std::string> items;
    std::istringstream list(text_setting(name, ""));
    for (std::string item; std::getline(list, item, ':');) items.push_back(item);
    return items;
}

Features read_features() {
    const auto absent = list_setting("ABSENT_FEATURES");
    const auto has = [&](const char *name) {
        return std::find(absent.begin(), absent.end(), name) == absent.end();
    };
    return {has("graphs"),     has("task_updates"), has("software_queues"), has("value_waits"),
            has("ipc_events"), has("bfloat16"),     has("inf_nan")};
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
    for (const auto &place : list_setting("CARD_PLACES")) {
        read.card_places.push_back(std::stoi(place));
    }
    if (read.card_places.empty()) read.card_places = {0};
    read.installed_cards = read.card_places.size();
    read.memory = number_setting("MEMORY_BYTES", "65452113920");
    read.context_memory = number_setting("CONTEXT_BYTES", "0");
    read.cube_cores = number_setting("CUBE_CORES", "20");
    read.vector_cores = number_setting("VECTOR_CORES", "40");
    read.l2_bytes = number_setting("L2_BYTES", "201326592");
    read.megahertz = number_setting("MEGAHERTZ", "1800");
    read.memory_gb_per_second = number_setting("MEMORY_GB_PER_SECOND", "1600");
    read.has_modelled_clock = text_setting("CLOCK", "host") == "modelled";
    read.stream_limit = number_setting("STREAM_LIMIT", "1984");
    read.stream_id_limit = number_setting("STREAM_ID_LIMIT", "32768");
    read.family = text_setting("CHIP_FAMILY", "910B");
    read.driver = text_setting("DRIVER_VERSION", "26.0.0");
    read.cann_version = text_setting("CANN_VERSION", "9.1.0");
    const std::string series = read.cann_version.substr(0, 3);
    read.cann = series == "8.5" ? Cann::v8_5 : series == "9.0" ? Cann::v9_0 : Cann::v9_1;
    read.features = read_features();
    read.lenient = number_setting("LENIENT", "0") != 0;
    read.job = text_setting("JOB", "");
    const std::string schedule = text_setting("SCHEDULE", "lazy");
    read.schedule = schedule == "eager"    ? Schedule::eager
                    : schedule == "random" ? Schedule::random
                                           : Schedule::lazy;
    read.seed = number_setting("SEED", "0");
    read.check = number_setting("CHECKING", "0") != 0;
    read.shapes_only = number_setting("SHAPES_ONLY", "0") != 0;
    read.summary_folder = text_setting("SUMMARY_FOLDER", "");
    read.needs_call_sites = read.check || read.shapes_only || !read.summary_folder.empty();
    read.patience = std::atof(text_setting("PATIENCE", "5").c_str());
    read.stack_folders = list_setting("STACK_FOLDERS");
    read.fault = fault_named(text_setting("FAULT", ""));
    read.fault_card = number_setting("FAULT_CARD", "-1");
    read.fault_peer = number_setting("FAULT_PEER", "1");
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

int place_of(int device) { return settings().card_places[visible_cards().at(device)]; }

bool planted(Fault fault, int device) {
    const Settings &chosen = settings();
    if (chosen.fault != fault) return false;
    return chosen.fault_card < 0 || chosen.fault_card == visible_cards().at(device);
}

bool is_bad_link(int from_card, int to_card) {
    const Settings &chosen = settings();
    return chosen.fault == Fault::hccl_bad_link && from_card == std::max(chosen.fault_card, 0) &&
           to_card == chosen.fault_peer;
}

}  // namespace aclsim
