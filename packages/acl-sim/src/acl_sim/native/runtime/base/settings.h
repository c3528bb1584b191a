// What `acl-sim run` chose. It passes everything in variables, already validated.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace aclsim {

enum class Schedule { lazy, eager, random };

enum class Fault {
    none,
#define FAULT(name, description) name,
#include "runtime/base/faults.def"
#undef FAULT
};

struct Settings {
    std::string soc;
    int installed_cards;
    uint64_t memory;
    int cube_cores;
    int vector_cores;
    uint64_t l2_bytes;
    int stream_limit;
    Schedule schedule;
    uint64_t seed;
    bool check;
    double patience;       // seconds for which a stuck wait may hope for another thread
    std::string findings;  // a file that gets each finding, ended by a null byte
    Fault fault;
    int fault_card;  // -1 for every card
};

const Settings &settings();
// The physical number of each visible card. A program may choose them after it imports torch.
const std::vector<int> &visible_cards();
bool planted(Fault fault, int device);

}  // namespace aclsim
