// Runs a kernel on one host thread, with a fiber for each of the GPU's threads.
#include "grid.hpp"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "../job.hpp"
#include "../launch.hpp"

thread_local dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace stand_in {
namespace {

constexpr std::size_t kStackBytes = 64 << 10;
constexpr unsigned kLongestSleepMicroseconds = 2000;

struct Fiber {
    ucontext_t context;
    const std::function<bool()> *is_ready;
    bool has_returned;
};

struct Meeting {
    unsigned arrived = 0;
    unsigned round = 0;
};

struct Grid {
    const std::function<void()> &kernel;
    std::vector<Fiber> fibers;
    std::vector<Meeting> groups;
    std::vector<Meeting> waves;
    ucontext_t scheduler{};
    std::size_t current = 0;
    void (*last_action)() = nullptr;
};

thread_local Grid *grid;

void run_fiber() {
    grid->kernel();
    grid->fibers[grid->current].has_returned = true;
}

void prepare(Fiber &fiber, char *stack) {
    getcontext(&fiber.context);
    fiber.context.uc_stack.ss_sp = stack;
    fiber.context.uc_stack.ss_size = kStackBytes;
    fiber.context.uc_link = &grid->scheduler;
    makecontext(&fiber.context, run_fiber, 0);
}

// Gives a turn to each fiber that can go on. False if none could.
bool run_round() {
    bool has_moved = false;
    for (grid->current = 0; grid->current < grid->fibers.size(); ++grid->current) {
        Fiber &fiber = grid->fibers[grid->current];
        if (fiber.has_returned || (fiber.is_ready && !(*fiber.is_ready)())) continue;
        blockIdx.x = grid->current / blockDim.x;
        threadIdx.x = grid->current % blockDim.x;
        swapcontext(&grid->scheduler, &fiber.context);
        has_moved = true;
    }
    return has_moved;
}

void run_grid(dim3 groups, dim3 threads, const std::function<void()> &kernel) {
    const std::size_t count = groups.x * threads.x;
    Grid running{kernel, std::vector<Fiber>(count), std::vector<Meeting>(groups.x),
                 std::vector<Meeting>(count / warpSize)};
    grid = &running;
    gridDim = groups;
    blockDim = threads;
    void *stacks = mmap(nullptr, count * kStackBytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    if (stacks == MAP_FAILED) refuse("no memory for the threads' stacks");
    for (std::size_t at = 0; at < count; ++at) {
        prepare(running.fibers[at], static_cast<char *>(stacks) + at * kStackBytes);
    }
    const auto has_returned = [](const Fiber &fiber) { return fiber.has_returned; };
    unsigned sleep = 0;
    while (!std::all_of(running.fibers.begin(), running.fibers.end(), has_returned)) {
        sleep = run_round() ? 0 : std::min(2 * sleep + 50, kLongestSleepMicroseconds);
        if (sleep) usleep(sleep);
    }
    if (running.last_action) running.last_action();
    munmap(stacks, count * kStackBytes);
}

}  // namespace

void launch_grid(dim3 groups, dim3 threads, hipStream_t stream, std::function<void()> kernel) {
    const bool is_valid = groups.x > 0 && threads.x <= kMostThreads && threads.x % warpSize == 0;
    launch(stream, is_valid ? threads.x : 0, [=] { run_grid(groups, threads, kernel); });
}

void suspend_until(const std::function<bool()> &is_ready) {
    if (is_ready()) return;
    Fiber &fiber = grid->fibers[grid->current];
    fiber.is_ready = &is_ready;
    swapcontext(&fiber.context, &grid->scheduler);
}

void together(Scope scope, const std::function<void()> &action) {
    if (scope == Scope::thread) return action();
    const bool is_wave = scope == Scope::wave;
    Meeting &meeting = is_wave ? grid->waves[grid->current / warpSize] : grid->groups[blockIdx.x];
    const unsigned round = meeting.round;
    if (++meeting.arrived == (is_wave ? warpSize : blockDim.x)) {
        action();
        meeting = {0, round + 1};
    }
    suspend_until([&] { return meeting.round != round; });
}

void after_grid(void (*action)()) { grid->last_action = action; }

}  // namespace stand_in

void __syncthreads() {
    stand_in::together(stand_in::Scope::group, [] {});
}

// A module is a shared library, and its kernels take six words.
hipError_t hipModuleLoad(hipModule_t *module, const char *path) {
    *module = static_cast<hipModule_t>(dlopen(path, RTLD_NOW));
    return *module ? hipSuccess : hipErrorInvalidValue;
}

hipError_t hipModuleUnload(hipModule_t module) {
    return dlclose(module) ? hipErrorInvalidValue : hipSuccess;
}

hipError_t hipModuleGetGlobal(void **address, std::size_t *bytes, hipModule_t module,
                              const char *name) {
    *address = dlsym(module, name);
    Dl_info place;
    void *symbol = nullptr;
    if (!*address || !dladdr1(*address, &place, &symbol, RTLD_DL_SYMENT)) return hipErrorNotFound;
    *bytes = static_cast<ElfW(Sym) *>(symbol)->st_size;
    return hipSuccess;
}

hipError_t hipModuleGetFunction(hipFunction_t *function, hipModule_t module, const char *name) {
    *function = static_cast<hipFunction_t>(dlsym(module, name));
    return *function ? hipSuccess : hipErrorNotFound;
}

hipError_t hipModuleLaunchKernel(hipFunction_t function, unsigned groups, unsigned groups_y,
                                 unsigned groups_z, unsigned threads, unsigned threads_y,
                                 unsigned threads_z, unsigned shared_bytes, hipStream_t stream,
                                 void **arguments, void **extra) {
    const bool is_a_line = groups_y * groups_z * threads_y * threads_z == 1;
    if (!is_a_line || shared_bytes || extra) return hipErrorInvalidValue;
    using Word = std::uint64_t;
    const auto kernel = reinterpret_cast<void (*)(Word, Word, Word, Word, Word, Word)>(function);
    const auto word = [=](int at) { return *static_cast<Word *>(arguments[at]); };
    hipLaunchKernelGGL(kernel, dim3(groups), dim3(threads), 0, stream, word(0), word(1), word(2),
                       word(3), word(4), word(5));
    return hipGetLastError();
}
