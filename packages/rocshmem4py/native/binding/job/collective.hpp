// The frame of every collective call: the team meets, and checks that all have made the same call.
#pragma once

#include "binding/job/job.hpp"

namespace rocshmem4py {

enum class Call : std::uint64_t {
    barrier,
    sync,
    allocate,
    free,
    split,
    destroy,
    broadcast,
    alltoall,
    fcollect,
    reduce,
    finalize,
};

// Made and destroyed with the GIL held.
class Collective {
public:
    using Arguments = std::array<std::uint64_t, 4>;

    Collective(Job &job, const Team &team);
    Collective(const Collective &) = delete;
    Collective &operator=(const Collective &) = delete;
    ~Collective() { job_.in_collective = false; }

    // Raises on every member unless all made this call, with these arguments. The operations that
    // any member issued before it are complete after it. Returns the members' signatures.
    const Signature *agree(Call call, const Arguments &arguments = {});

    void barrier(bool completes);

    // Runs this PE's share of a collective without the GIL, then waits for the others to finish.
    void work(const std::function<void()> &share);

    // An address as a number that is the same on every PE.
    static std::uint64_t symmetric_name(const Allocations::Block &block, const void *address);

private:
    template <class Step>
    void without_gil(const Step &step);
    void exchange(Call call, const Arguments &arguments);
    void compare(Call call) const;

    Job &job_;
    const Team team_;
};

}  // namespace rocshmem4py
