// Barriers, which complete earlier operations, and syncs, which only meet.
#include "binding/job/collective.hpp"
#include "binding/python/fastcall.hpp"

namespace rocshmem4py {
namespace {

constexpr Parameters kWorld{{}, 0};
constexpr Parameters kTeam{{"team"}, 1};
constexpr Parameters kWorldOnStream{{"stream"}, 1};
constexpr Parameters kTeamOnStream{{"team", "stream"}, 2};

template <bool completes, bool takes_team, bool on_stream>
PyObject *meet(PyObject *const *arguments) {
    const Handle handle = takes_team ? to_number<Handle>(arguments[0], "team") : kTeamWorld;
    constexpr int kStreamAt = takes_team ? 1 : 0;
    const Handle stream = on_stream ? to_number<Handle>(arguments[kStreamAt], "stream") : 0;
    Job &job = Job::healthy();
    if (handle == kTeamInvalid) Py_RETURN_NONE;
    const Team team = job.team(handle);
    if (Device *device = on_stream ? job.stream_device(stream) : nullptr) {
        device->barrier_on(stream, team, completes);
    } else {
        Collective(job, team).barrier(completes);
    }
    Py_RETURN_NONE;
}

template <bool completes>
void define_forms(PyObject *module, const std::string &world_name, const std::string &team_name) {
    const std::string action =
        completes ? "Complete this PE's operations, and wait for" : "Wait for";
    const std::string world = action + " every PE.";
    const std::string team = action + " the team. Does nothing for ROCSHMEM_TEAM_INVALID.";
    const std::string ordered = " In the order of the stream.";
    define<kWorld, meet<completes, false, false>>(module, world_name, world);
    define<kTeam, meet<completes, true, false>>(module, team_name, team);
    define<kWorldOnStream, meet<completes, false, true>>(module, world_name + "_on_stream",
                                                         world + ordered);
    define<kTeamOnStream, meet<completes, true, true>>(module, team_name + "_on_stream",
                                                       team + ordered);
}

}  // namespace

void define_barriers(PyObject *module) {
    define_forms<true>(module, "rocshmem_barrier_all", "rocshmem_barrier");
    define_forms<false>(module, "rocshmem_sync_all", "rocshmem_team_sync");
}

}  // namespace rocshmem4py
