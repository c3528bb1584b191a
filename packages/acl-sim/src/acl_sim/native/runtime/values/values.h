// For --shapes-only: reading and writing memory of which some bytes were not computed.
//
// Host memory has no record, since the CPU writes it unseen. So whatever puts a made-up value there
// is noted as a read by the host.
#pragma once

#include "runtime/device/memory.h"

namespace aclsim {

aclsimValues values_of(const Footprint &footprint);
void prepare_values(const Footprint &footprint);
void set_values(const Footprint &footprint, aclsimValues values, const Actor &writer);
void doubt_values(const Footprint &footprint, aclsimValues values, const Actor &writer);

// These two move only the bytes that are stored.
void copy_values(const Footprint &to, const Footprint &from, bool holds_floats, const Actor &actor);
void fill_values(const Footprint &to, int byte, const Actor &actor);

}  // namespace aclsim
