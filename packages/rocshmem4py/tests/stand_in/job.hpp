// What the two halves of the stand-in share.
#pragma once

namespace stand_in {

// scripts/functional_tests/driver.sh skips these on RO. Those in STAND_IN_RO_DEFECTS abort.
void meet_ro_defect(const char *ticket);

}  // namespace stand_in
