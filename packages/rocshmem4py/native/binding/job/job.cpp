#include "binding/job/job.hpp"

#include <pthread.h>

#include "binding/job/collective.hpp"

namespace rocshmem4py {
namespace {

// Never destroyed: a daemon thread may still be inside a job when the process exits.
auto &owner = *new std::shared_ptr<Job>;
auto &abandoned = *new std::vector<std::shared_ptr<Job>>;

const char *why_not_running = "rocshmem4py is not initialized: call rocshmem_init() first";

}  // namespace

Job::Job(std::unique_ptr<Transport> opened)
    : transport(std::move(opened)),
      device(transport->device()),
      teams{{0, 1, transport->size, kTeamWorld}},
      signatures(transport->size) {}

std::shared_ptr<Job> Job::share() { return owner; }

void Job::refuse_call() { fail(Cause::state, why_not_running); }

void Job::refuse_device_memory(const Region &region) {
    fail(Cause::type, region.name, " is in device memory, and this transport moves host memory");
}

void Job::start(const Plugin &plugin, const Options &options) {
    if (running_) fail(Cause::state, "rocshmem4py is already initialized");
    [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] {
        // The child has none of the job's threads, so it must never run the job's destructors.
        new auto(std::move(owner));
        new auto(std::move(abandoned));
        if (running_) why_not_running = "this process is a forked child of a PE, not a PE itself";
        running_ = nullptr;
    });

    std::unique_ptr<Transport> transport;
    {
        const auto released = release_gil();
        transport.reset(plugin.open(options));
    }
    owner = std::make_shared<Job>(std::move(transport));
    running_ = owner.get();
}

void Job::finalize() {
    Job &job = current();
    if (job.calls_without_gil > 0) {
        fail(Cause::state, "cannot finalize while another thread is inside a rocshmem4py call");
    }
    const std::shared_ptr<Job> keep = owner;
    try {
        job.transport->check_peers();
        Collective collective(job, job.teams.front());
        collective.agree(Call::finalize);
    } catch (const std::exception &) {
        // After a mere mismatch the PEs are still in step, and can try again.
        if (job.transport->loss.load().departure != Departure::none) leave(Departure::raised);
        throw;
    }
    why_not_running = "rocshmem4py has been finalized: no call may follow rocshmem_finalize()";
    running_ = nullptr;
    owner.reset();

    // These are collective in rocSHMEM, and every PE has them in the same order.
    const WithoutGil released(job);
    while (job.teams.size() > 1) {
        job.transport->destroy(job.teams.back());
        job.teams.pop_back();
    }
    for (const auto &entry : job.allocations.live()) {
        job.transport->release(reinterpret_cast<void *>(entry.first));
    }
    job.transport->finalize();
}

void Job::leave(Departure departure) {
    if (!running_) return;
    why_not_running = "this PE has left the job";
    running_ = nullptr;
    abandoned.push_back(std::move(owner));
    abandoned.back()->transport->leave(departure);
}

void Job::before_exit(Departure departure) {
    leave(departure);
    static std::size_t closed = 0;
    while (closed < abandoned.size()) {
        Job &job = *abandoned[closed++];
        const WithoutGil released(job);
        job.transport->before_exit();
    }
}

Device *Job::stream_device(Handle stream) const {
    if (!device && stream != 0) {
        fail(Cause::value,
             "stream must be 0 on a host transport, which cannot order its work with a ",
             "GPU stream");
    }
    return device;
}

Device &Job::require_device(const char *call) const {
    if (!device) fail(Cause::unsupported, call, " needs a GPU and the rocshmem transport");
    return *device;
}

Team Job::team(Handle handle) const {
    for (const Team &team : teams) {
        if (team.handle == handle) return team;
    }
    if (handle == kTeamInvalid) {
        fail(Cause::rank, "the team is ROCSHMEM_TEAM_INVALID: this PE is not a member");
    }
    fail(Cause::rank, "team ", handle, " was destroyed, or is not a team of this PE");
}

void Job::put_from_host(void *dest, const void *source, std::size_t bytes, int pe) {
    if (device) return device->put_from_host(dest, source, bytes, pe);
    transport->put(dest, source, bytes, pe, true);
}

void Job::get_to_host(void *dest, const void *source, std::size_t bytes, int pe) {
    if (device) return device->get_to_host(dest, source, bytes, pe);
    transport->get(dest, source, bytes, pe, true);
}

}  // namespace rocshmem4py
