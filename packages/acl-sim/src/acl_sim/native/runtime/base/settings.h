// What `acl-sim run` chose. It passes everything in variables, already validated.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace aclsim {

enum class Schedule { lazy, eager, random };

// The series of releases, oldest first.
enum class Cann { v8_5, v9_0, v9_1 };

enum class Fault {
    none,
#define FAULT(name, description) name,
#include "runtime/base/faults.def"
#undef FAULT
};

// What the chip and its driver offer. chips.py decides.
struct Features {
    bool graphs, task_updates, software_queues, value_waits, ipc_events, bfloat16, inf_nan;
};

struct Settings {
    std::string soc;
    int installed_cards;
    std::vector<int> card_places;  // the node's own number of each, where a container has only some
    uint64_t memory, context_memory;
    int cube_cores;
    int vector_cores;
    uint64_t l2_bytes;
    int megahertz, memory_gb_per_second;
    bool has_modelled_clock;
    int stream_limit;     // hardware queues
    int stream_id_limit;  // which also bounds streams that have no hardware queue
    std::string family;   // 910A, 310P, 910B, 910_93 or 950
    std::string driver;
    std::string cann_version;
    Cann cann;
    Features features;
    bool lenient;
    std::string job;
    Schedule schedule;
    uint64_t seed;
    bool check;
    bool shapes_only;
    std::string summary_folder;  // empty unless `acl-sim run` will sum the run up
    bool needs_call_sites;
    double patience;  // seconds for which a stuck wait may hope for another thread
    std::vector<std::string> stack_folders;  // Python files in these are not the user's
    Fault fault;
    int fault_card;  // -1 for every card
    int fault_peer;  // the far end of a faulty link
};

const Settings &settings();
// The physical number of each visible card. A program may choose them after it imports torch.
const std::vector<int> &visible_cards();
// A card's number on the node, which a container does not change.
int place_of(int device);
bool planted(Fault fault, int device);
// Whether data from one physical card to another crosses the link that was planted as bad.
bool is_bad_link(int from_card, int to_card);

}  // namespace aclsim
