// Checking each access against the shadow of its allocation, and wording the report.
#pragma once

#include "runtime/device/memory.h"

namespace aclsim {

// These do nothing without --check.
void check_access(Region &region, const Touch &touch, const Clock &clock);
void check_host_access(Region &region, const Footprint &footprint, bool writes, const Actor &host);

Actor host_actor(const char *call, const char *call_site);

}  // namespace aclsim
