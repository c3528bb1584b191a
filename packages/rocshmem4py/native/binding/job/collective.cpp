#include "binding/job/collective.hpp"

#include "binding/job/reduce.hpp"

namespace rocshmem4py {
namespace {

constexpr int kOffsetBits = 40;

std::string number(std::uint64_t value) { return text(value); }

std::string place(std::uint64_t name) {
    return text("offset ", name % (std::uint64_t{1} << kOffsetBits), " of allocation ",
                name >> kOffsetBits);
}

struct Parameter {
    const char *name;
    std::string (*describe)(std::uint64_t);
};

struct CallRow {
    const char *name;
    std::array<Parameter, 4> must_match;
};

// In the order of Call.
constexpr CallRow kCalls[] = {
    {"a barrier", {}},
    {"a sync", {}},
    {"an allocation", {{{"size", number}, {"alignment", number}, {"zeroing", number}}}},
    {"a free", {{{"address", place}}}},
    {"a team split", {}},
    {"a team's destruction", {}},
    {"a broadcast", {{{"size", number}, {"dest", place}, {"source", place}, {"root", number}}}},
    {"an alltoall", {{{"size", number}, {"dest", place}, {"source", place}}}},
    {"an fcollect", {{{"size", number}, {"dest", place}, {"source", place}}}},
    {"a reduction",
     {{{"size", number}, {"dest", place}, {"source", place}, {"operation", describe_reduction}}}},
    {"finalize", {}},
};

std::uint64_t members_of(const Team &team) {
    const auto field = [](int value) { return std::uint64_t{static_cast<std::uint16_t>(value)}; };
    return field(team.start) << 32 | field(team.stride) << 16 | field(team.size);
}

}  // namespace

Collective::Collective(Job &job, const Team &team) : job_(job), team_(team) {
    if (job.in_collective) {
        fail(Cause::state, "another thread of this PE is in a collective call: make one at a time");
    }
    job.in_collective = true;
    ++job.stats.collectives;
}

std::uint64_t Collective::symmetric_name(const Allocations::Block &block, const void *address) {
    return block.serial << kOffsetBits | (reinterpret_cast<std::uintptr_t>(address) - block.start);
}

// A PE that breaks off halfway is out of step for good, so the others are told.
template <class Step>
void Collective::without_gil(const Step &step) {
    const WithoutGil released(job_);
    try {
        step();
    } catch (const std::exception &) {
        job_.transport->leave(Departure::interrupted);
        throw;
    }
}

void Collective::exchange(Call call, const Arguments &arguments) {
    const Signature mine{static_cast<std::uint64_t>(call), members_of(team_), arguments};
    job_.transport->exchange(team_, mine, job_.signatures.data());
}

// Every member compares with the first, so all of them report the same difference.
void Collective::compare(Call call) const {
    const Signature &first = job_.signatures[0];
    const int first_pe = team_.world_pe(0);
    for (int index = 1; index < team_.size; ++index) {
        const Signature &other = job_.signatures[index];
        const int pe = team_.world_pe(index);
        if (other.call != first.call) {
            fail(Cause::mismatch, "mismatched collectives: PE ", first_pe, " is in ",
                 kCalls[first.call].name, ", and PE ", pe, " in ", kCalls[other.call].name);
        }
        if (other.team != first.team) {
            fail(Cause::mismatch, "mismatched teams in ", kCalls[first.call].name, ": PE ",
                 first_pe, " and PE ", pe, " passed teams with different members");
        }
    }
    const CallRow &row = kCalls[static_cast<std::size_t>(call)];
    for (std::size_t at = 0; at < row.must_match.size() && row.must_match[at].name; ++at) {
        const Parameter &parameter = row.must_match[at];
        for (int index = 1; index < team_.size; ++index) {
            const std::uint64_t other = job_.signatures[index].arguments[at];
            if (other == first.arguments[at]) continue;
            fail(Cause::mismatch, "mismatched ", parameter.name, " in ", row.name, ": PE ",
                 first_pe, " passed ", parameter.describe(first.arguments[at]), ", and PE ",
                 team_.world_pe(index), " passed ", parameter.describe(other));
        }
    }
}

const Signature *Collective::agree(Call call, const Arguments &arguments) {
    without_gil([&] {
        job_.transport->quiet();
        exchange(call, arguments);
    });
    compare(call);
    return job_.signatures.data();
}

void Collective::barrier(bool completes) {
    const Call call = completes ? Call::barrier : Call::sync;
    bool native = false;
    without_gil([&] {
        native = job_.transport->native_barrier(team_, completes);
        if (native) return;
        if (completes) job_.transport->quiet();
        exchange(call, {});
    });
    if (!native) compare(call);
}

void Collective::work(const std::function<void()> &share) {
    without_gil(share);
    barrier(true);
}

}  // namespace rocshmem4py
