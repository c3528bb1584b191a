// The suite's kernels, by name. They are part of the transport, which is already device-linked.
#include <cstdio>
#include <cstring>
#include <type_traits>
#include <utility>

#include "collectives.hpp"
#include "experts.hpp"
#include "ordering.hpp"
#include "transfers.hpp"

namespace rocshmem4py::kernels {
namespace {

struct Launch {
    int groups;
    int threads;
    const Word *arguments;
    std::size_t count;
};

template <class T>
T from_word(Word word) {
    if constexpr (std::is_pointer_v<T>) {
        return reinterpret_cast<T>(word);
    } else {
        return static_cast<T>(word);
    }
}

template <class... Parameters, std::size_t... at>
void enqueue(void (*kernel)(Parameters...), const Launch &launch, std::index_sequence<at...>) {
    hipLaunchKernelGGL(kernel, dim3(launch.groups), dim3(launch.threads), 0, nullptr,
                       from_word<Parameters>(launch.arguments[at])...);
}

template <class... Parameters>
hipError_t start(void (*kernel)(Parameters...), const Launch &launch) {
    if (launch.count != sizeof...(Parameters)) return hipErrorInvalidValue;
    enqueue(kernel, launch, std::index_sequence_for<Parameters...>{});
    return hipGetLastError();
}

hipError_t start_by_name(const char *name, const Launch &launch) {
#define KERNEL(kernel) \
    if (std::strcmp(name, #kernel) == 0) return start(kernel, launch);
#define TRANSFER(kernel, T, scope, is_put) KERNEL(kernel)
    ROCSHMEM4PY_TRANSFERS(TRANSFER)
    KERNEL(get_quiet_read)
    KERNEL(store_through_pointers)
    KERNEL(put_slices)
    KERNEL(data_then_flag)
    KERNEL(wait_for_answer)
    KERNEL(add_everywhere)
    KERNEL(draw_tickets)
    KERNEL(put_barrier_read)
    KERNEL(collect)
    KERNEL(dispatch_and_combine)
#undef TRANSFER
#undef KERNEL
    return hipErrorNotFound;
}

}  // namespace
}  // namespace rocshmem4py::kernels

#pragma GCC visibility push(default)
// On the null stream. Each argument is a number or an address.
extern "C" hipError_t rocshmem4py_launch(const char *name, int groups, int threads,
                                         const std::uint64_t *arguments, std::size_t count) {
    return rocshmem4py::kernels::start_by_name(name, {groups, threads, arguments, count});
}

// Python cannot read HIP's own structure, whose layout changes between releases.
extern "C" hipError_t rocshmem4py_describe_gpu(int index, int *most_threads, char *architecture,
                                               std::size_t length) {
    hipDeviceProp_t properties;
    const hipError_t status = hipGetDeviceProperties(&properties, index);
    if (status != hipSuccess) return status;
    *most_threads = properties.maxThreadsPerBlock;
    std::snprintf(architecture, length, "%s", properties.gcnArchName);
    return hipSuccess;
}
#pragma GCC visibility pop
