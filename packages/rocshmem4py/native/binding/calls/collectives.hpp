// The collectives that move data. With a stream, a GPU queues the vendor's own.
#pragma once

#include <optional>

#include "binding/job/job.hpp"

namespace rocshmem4py {

using Stream = std::optional<Handle>;

void broadcast(Handle team, const Region &dest, const Region &source, std::size_t bytes, int root,
               Stream stream);
void alltoall(Handle team, const Region &dest, const Region &source, std::size_t bytes_per_pe,
              Stream stream);
void fcollect(Handle team, const Region &dest, const Region &source, std::size_t bytes_per_pe);
void reduce(Handle team, const Region &dest, const Region &source, const std::string &operation);

}  // namespace rocshmem4py
