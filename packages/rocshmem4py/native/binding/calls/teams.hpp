#pragma once

#include <utility>

#include "binding/job/job.hpp"

namespace rocshmem4py {

// Returns the status, and the new team or kTeamInvalid.
std::pair<int, Handle> split_team(Handle parent, const Split &split);
void destroy_team(Handle team);

// These return -1 for kTeamInvalid, and for a PE that is not a member.
int team_my_pe(Handle team);
int team_n_pes(Handle team);
int translate_pe(Handle from, int pe, Handle to);

}  // namespace rocshmem4py
