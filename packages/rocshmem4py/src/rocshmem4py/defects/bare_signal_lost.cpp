// rocshmem_putmem_signal_on_stream of 0 bytes launches no thread, so its signal never arrives.
// Build it with hipcc, as rocSHMEM's examples are built, and start it without mpiexec.
// Read in rocSHMEM's src/host/host.cpp. This program has not run on a GPU.
//
// Fails with: after 0 bytes the signal is 1, and should be 2
#include <hip/hip_runtime.h>

#include <cinttypes>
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
    auto *words = static_cast<std::uint64_t *>(rocshmem_malloc(3 * sizeof(std::uint64_t)));
    std::uint64_t sent = 0, seen = 0;
    for (int bytes : {8, 0}) {
        rocshmem_putmem_signal_on_stream(words + 1, words + 2, bytes, words, ++sent,
                                         ROCSHMEM_SIGNAL_SET, 0, nullptr);
        if (hipStreamSynchronize(nullptr) != hipSuccess) return 2;
        if (hipMemcpy(&seen, words, sizeof seen, hipMemcpyDefault) != hipSuccess) return 2;
        std::printf("after %d bytes the signal is %" PRIu64 ", and should be %" PRIu64 "\n", bytes,
                    seen, sent);
    }
    rocshmem_free(words);
    rocshmem_finalize();
    return seen != sent;
}
