// What the stand-in's device side needs of its host side.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace stand_in {

[[noreturn]] void refuse(const char *what);

// scripts/functional_tests/driver.sh skips these on RO. Those in STAND_IN_RO_DEFECTS abort.
void meet_ro_defect(const char *ticket);

int this_pe();
std::uint64_t *world();
const std::vector<int> &members_of(std::uint64_t *team);
void meet_on_device(std::uint64_t *team);

// These two abort if the backend could not reach the address.
void *remote(const void *address, int pe);
void require_reachable(const void *local_address);
void *mapped(const void *address, int pe);

// STAND_IN_BAD_LINK=2,1 spoils every large copy from PE 2 to PE 1.
void carry(void *dest, const void *source, std::size_t bytes, int from, int to);

}  // namespace stand_in
