// Telling a deadlock from a slow peer. Processes are deadlocked if every one that they wait for,
// directly or not, is stalled too. One that is busy elsewhere may still release them all.
#pragma once

#include <optional>

#include "runtime/base/findings.h"
#include "runtime/job/process.h"

namespace aclsim {

// It stands until anything changes for this process, or until it is withdrawn.
void publish_stall(const Processes &awaited, const std::vector<Party> &stopped);
void withdraw_stall();

// What is stopped in each of the processes, if this one's stall is part of a deadlock.
std::optional<std::vector<Party>> find_deadlock();

}  // namespace aclsim
