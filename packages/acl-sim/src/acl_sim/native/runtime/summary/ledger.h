// A card's memory over time, for the summary. Each process keeps it in a mapped file, which is
// whole however the process ends. All figures but the holders are those of the whole job.
#pragma once

#include <cstdint>

namespace aclsim {

// These do nothing unless a summary was asked for.
void record_usage(int device);
// `is_final` is false where the caching allocator may free its cache and try again.
void record_shortage(int device, uint64_t bytes, bool is_final);
void record_charge(int device, uint64_t bytes);

}  // namespace aclsim
