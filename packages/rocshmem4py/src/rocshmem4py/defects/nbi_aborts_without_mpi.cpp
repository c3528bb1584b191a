// After a start from a unique ID, rocshmem_putmem_nbi calls abort(), for want of an MPI window.
// Build it with hipcc, as rocSHMEM's examples are built, and start it without mpiexec.
// Read in rocSHMEM's src/host/host.cpp. This program has not run on a GPU.
//
// Fails with: killed by signal 6
#include <cstdio>
#include <rocshmem/rocshmem.hpp>

using namespace rocshmem;

int main() {
    rocshmem_uniqueid_t id;
    rocshmem_init_attr_t attributes{};
    if (rocshmem_get_uniqueid(&id) || rocshmem_set_attr_uniqueid_args(0, 1, &id, &attributes) ||
        rocshmem_init_attr(ROCSHMEM_INIT_WITH_UNIQUEID, &attributes)) {
        return 2;
    }
    auto *words = static_cast<long *>(rocshmem_malloc(2 * sizeof(long)));
    std::fputs("calling rocshmem_putmem_nbi\n", stderr);
    rocshmem_putmem_nbi(words + 1, words, sizeof(long), 0);
    std::fputs("it returned\n", stderr);
    rocshmem_quiet();
    rocshmem_free(words);
    rocshmem_finalize();
}
