#include "binding/calls/collectives.hpp"

#include "binding/job/collective.hpp"
#include "binding/job/reduce.hpp"

namespace rocshmem4py {
namespace {

// The two symmetric operands of a collective, checked.
class Operands {
public:
    Operands(Job &job, const Region &dest, std::size_t dest_bytes, const Region &source,
             std::size_t source_bytes, bool may_be_the_same) {
        if (source_bytes == 0) return;  // an empty tensor has no address
        dest_ = Collective::symmetric_name(job.check_symmetric(dest, dest_bytes, Access::write),
                                           dest.address);
        source_ = Collective::symmetric_name(
            job.check_symmetric(source, source_bytes, Access::read), source.address);
        const bool overlap = dest.address < source.address + source_bytes &&
                             source.address < dest.address + dest_bytes;
        if (overlap && !(may_be_the_same && dest.address == source.address)) {
            fail(Cause::address, "dest and source overlap");
        }
    }

    Collective::Arguments with(std::size_t bytes, std::uint64_t detail = 0) const {
        return {bytes, dest_, source_, detail};
    }

private:
    std::uint64_t dest_ = 0;
    std::uint64_t source_ = 0;
};

std::size_t for_all(const Team &team, std::size_t bytes_per_pe) {
    std::size_t total = 0;
    if (__builtin_mul_overflow(bytes_per_pe, team.size, &total)) {
        fail(Cause::overflow, "bytes_per_pe ", bytes_per_pe, " is out of range for ", team.size,
             " PEs");
    }
    return total;
}

// Fills dest with a block from each member. Each PE starts with its own, to spread the load.
void gather(Job &job, const Team &team, char *dest, const char *source, std::size_t bytes) {
    if (bytes == 0) return;
    const int me = team.index_of(job.transport->rank);
    for (int step = 0; step < team.size; ++step) {
        const int index = (me + step) % team.size;
        job.transport->get(dest + index * bytes, source, bytes, team.world_pe(index), true);
    }
}

}  // namespace

void broadcast(Handle handle, const Region &dest, const Region &source, std::size_t bytes, int root,
               Stream stream) {
    Job &job = Job::healthy();
    const Team team = job.team(handle);
    if (root < 0 || root >= team.size) {
        fail(Cause::rank, "pe_root ", root, " is not in the team, whose PEs are 0 to ",
             team.size - 1);
    }
    const Operands operands(job, dest, bytes, source, bytes, true);
    if (Device *device = stream ? job.stream_device(*stream) : nullptr) {
        return device->broadcast_on(*stream, team, dest.address, source.address, bytes, root);
    }
    Collective collective(job, team);
    collective.agree(Call::broadcast, operands.with(bytes, root));
    collective.work([&] {
        const int root_pe = team.world_pe(root);
        const bool is_in_place = root_pe == job.transport->rank && dest.address == source.address;
        if (bytes == 0 || is_in_place) return;
        job.transport->get(dest.address, source.address, bytes, root_pe, true);
    });
}

void alltoall(Handle handle, const Region &dest, const Region &source, std::size_t bytes_per_pe,
              Stream stream) {
    Job &job = Job::healthy();
    const Team team = job.team(handle);
    const std::size_t total = for_all(team, bytes_per_pe);
    const Operands operands(job, dest, total, source, total, false);
    if (Device *device = stream ? job.stream_device(*stream) : nullptr) {
        return device->alltoall_on(*stream, team, dest.address, source.address, bytes_per_pe);
    }
    Collective collective(job, team);
    collective.agree(Call::alltoall, operands.with(bytes_per_pe));
    const char *mine = source.address + team.index_of(job.transport->rank) * bytes_per_pe;
    collective.work([&] { gather(job, team, dest.address, mine, bytes_per_pe); });
}

void fcollect(Handle handle, const Region &dest, const Region &source, std::size_t bytes_per_pe) {
    Job &job = Job::healthy();
    const Team team = job.team(handle);
    const Operands operands(job, dest, for_all(team, bytes_per_pe), source, bytes_per_pe, false);
    Collective collective(job, team);
    collective.agree(Call::fcollect, operands.with(bytes_per_pe));
    collective.work([&] { gather(job, team, dest.address, source.address, bytes_per_pe); });
}

// Each member reduces one slice, in team order, and sends it to all. So every PE gets the same
// bits, and since no other PE touches that slice, dest may be source.
void reduce(Handle handle, const Region &dest, const Region &source, const std::string &operation) {
    Job &job = Job::healthy();
    const Team team = job.team(handle);
    const Element element = source.element;
    const Reduction reduction = find_reduction(operation, element);
    if (dest.element.kind != element.kind || dest.element.bytes != element.bytes) {
        fail(Cause::type, "dest has ", dest.element.name(), " elements, and source ",
             element.name());
    }
    const Operands operands(job, dest, source.bytes, source, source.bytes, true);

    // Where a peer's memory can be read in place, a step stays in the first-level cache.
    constexpr std::size_t kCacheLine = 64;
    const bool direct = job.transport->direct;
    const std::size_t step = direct ? 16 << 10 : 256 << 10;
    const std::size_t lines = (source.bytes + kCacheLine - 1) / kCacheLine;
    const std::size_t slice = (lines + team.size - 1) / team.size * kCacheLine;
    const std::size_t first = team.index_of(job.transport->rank) * slice;
    const std::size_t last = std::min(first + slice, source.bytes);
    const std::size_t words = first < last ? std::min(last - first, step) / 8 + 1 : 0;
    std::vector<std::uint64_t> total(words), part(direct ? 0 : words);
    const auto read = [&](char *address, std::size_t bytes, int pe) -> const void * {
        if (direct) return job.transport->peer_address(address, pe);
        job.get_to_host(part.data(), address, bytes, pe);
        return part.data();
    };

    Collective collective(job, team);
    collective.agree(Call::reduce, operands.with(source.bytes, reduction.code));
    collective.work([&] {
        for (std::size_t at = first; at < last; at += step) {
            const std::size_t bytes = std::min(last - at, step);
            job.get_to_host(total.data(), source.address + at, bytes, team.world_pe(0));
            for (int index = 1; index < team.size; ++index) {
                const void *theirs = read(source.address + at, bytes, team.world_pe(index));
                reduction.combine(total.data(), theirs, bytes / element.bytes);
            }
            for (int index = 0; index < team.size; ++index) {
                job.put_from_host(dest.address + at, total.data(), bytes, team.world_pe(index));
            }
        }
    });
}

}  // namespace rocshmem4py
