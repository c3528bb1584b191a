#include "binding/calls/teams.hpp"

#include "binding/job/collective.hpp"

namespace rocshmem4py {
namespace {

// The members that a PE asked for, as ranks of the parent.
Team requested(const Signature &signature) {
    const auto argument = [&](int at) { return static_cast<int>(signature.arguments[at]); };
    const int size = argument(2);
    return {argument(0), size == 1 ? 1 : argument(1), size, kTeamInvalid};
}

std::string describe(const Team &team) {
    return text("start ", team.start, ", stride ", team.stride, " and size ", team.size);
}

// PEs may ask for different teams in one split, as long as the members of each agree on it.
void check_requests(const Team &parent, const Signature *signatures) {
    for (int index = 0; index < parent.size; ++index) {
        const Team team = requested(signatures[index]);
        const long last = team.start + static_cast<long>(team.stride) * (team.size - 1L);
        if (team.size < 1 || team.stride < 1 || team.start < 0 || last >= parent.size) {
            fail(Cause::rank, "PE ", parent.world_pe(index), " asked for a team with ",
                 describe(team), ", which does not fit in a parent of ", parent.size, " PEs");
        }
    }
    for (int index = 0; index < parent.size; ++index) {
        const Team team = requested(signatures[index]);
        for (int member = 0; team.index_of(index) >= 0 && member < team.size; ++member) {
            const int peer = team.world_pe(member);
            const Team other = requested(signatures[peer]);
            if (other.start == team.start && other.stride == team.stride &&
                other.size == team.size) {
                continue;
            }
            fail(Cause::mismatch, "mismatched team split: PE ", parent.world_pe(index), " passed ",
                 describe(team), ", and its teammate PE ", parent.world_pe(peer), " passed ",
                 describe(other));
        }
    }
}

}  // namespace

std::pair<int, Handle> split_team(Handle parent_handle, const Split &split) {
    Job &job = Job::healthy();
    if (parent_handle == kTeamInvalid) return {0, kTeamInvalid};
    const Team parent = job.team(parent_handle);
    Collective collective(job, parent);
    const auto word = [](int value) { return static_cast<std::uint64_t>(value); };
    const Signature *signatures =
        collective.agree(Call::split, {word(split.start), word(split.stride), word(split.size)});
    check_requests(parent, signatures);

    const Team asked = requested(signatures[parent.index_of(job.transport->rank)]);
    Team made{parent.world_pe(asked.start), asked.size == 1 ? 1 : parent.stride * asked.stride,
              asked.size, kTeamInvalid};
    int status = 0;
    {
        const WithoutGil released(job);
        status = job.transport->split(
            parent, {asked.start, asked.stride, asked.size, split.num_contexts, split.mask},
            &made.handle);
    }
    if (made.handle != kTeamInvalid) job.teams.push_back(made);
    return {status, made.handle};
}

void destroy_team(Handle handle) {
    if (handle == kTeamWorld || handle == kTeamInvalid) return;
    Job &job = Job::healthy();
    const Team team = job.team(handle);
    Collective collective(job, team);
    collective.agree(Call::destroy);
    job.teams.erase(std::find_if(job.teams.begin(), job.teams.end(),
                                 [&](const Team &live) { return live.handle == handle; }));
    const WithoutGil released(job);
    job.transport->destroy(team);
}

int team_my_pe(Handle handle) {
    const Job &job = Job::current();
    return handle == kTeamInvalid ? -1 : job.team(handle).index_of(job.transport->rank);
}

int team_n_pes(Handle handle) {
    const Job &job = Job::current();
    return handle == kTeamInvalid ? -1 : job.team(handle).size;
}

int translate_pe(Handle from, int pe, Handle to) {
    const Job &job = Job::current();
    if (from == kTeamInvalid || to == kTeamInvalid) return -1;
    const Team source = job.team(from);
    const Team dest = job.team(to);
    return pe < 0 || pe >= source.size ? -1 : dest.index_of(source.world_pe(pe));
}

}  // namespace rocshmem4py
