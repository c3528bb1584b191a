// The declared calls on a shared file, so that the rocshmem transport's own logic can run. It is
// no kinder than rocSHMEM: each rule names its source, under projects/rocshmem/src of
// ROCm/rocm-systems. A call that it does not model aborts.
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <rocshmem/rocshmem.hpp>
#include <string>
#include <vector>

#include "job.hpp"
#include "launch.hpp"

namespace rocshmem {
namespace {

using stand_in::carry;
using stand_in::launch;
using stand_in::refuse;
using std::size_t;
using Members = std::vector<int>;

constexpr int kMaxPes = 16;
constexpr int kMaxUserTeams = 38;  // rocshmem.cpp: 40, less the reserved ones
constexpr size_t kAlignment = 2 << 20;
constexpr int kOrder = __ATOMIC_SEQ_CST;
const int kAbortSignal = SIGRTMIN;  // stands for MPI_Abort, and carries its status

std::string variable(const char *name, const char *otherwise = "") {
    const char *value = std::getenv(name);
    return value ? value : otherwise;
}

// envvar.hpp: read as the library loads, and a unit after the number is ignored.
const size_t heap_bytes = std::stoull(variable("ROCSHMEM_HEAP_SIZE", "1073741824"));
const size_t heap_stride = (heap_bytes / kAlignment + 1) * kAlignment;

// How often each PE has come to a barrier with each other. Kernels and the host count apart.
using Arrivals = std::uint64_t[kMaxPes][kMaxPes];
// What follows the heaps in the file.
struct JobState {
    Arrivals on_host;
    Arrivals on_device;
    char host_names[kMaxPes][HOST_NAME_MAX + 1];
    pid_t processes[kMaxPes];
};

int rank, size, user_teams;
BackendType backend;
bool has_window;  // MPI's, through which the host calls go
char *heaps;
JobState *job;
hipStream_t host_queue;                     // IPC's context stream, or what MPI has yet to complete
std::uint64_t result_word;                  // through which IPC returns every fetched value
std::map<size_t, size_t> blocks;            // start to end
std::map<const char *, size_t> registered;  // start to length

size_t offset_of(const void *address) {
    return static_cast<const char *>(address) - (heaps + rank * heap_stride);
}

template <class T>
T *on(int pe, T *address) {
    if (offset_of(address) >= heap_bytes) refuse("an address is outside the symmetric heap");
    return reinterpret_cast<T *>(heaps + pe * heap_stride + offset_of(address));
}

// GDA's NIC reaches the heap and registered buffers only.
template <class T>
T *local(T *address) {
    if (backend != BackendType::GDA_BACKEND) return address;
    const char *first = static_cast<const char *>(address);
    for (const auto &[start, length] : registered) {
        if (first >= start && first < start + length) return address;
    }
    return on(rank, address);
}

// host/host.cpp aborts without a window. ipc/context_ipc_host.cpp has a path of its own for all
// but the _nbi calls, and gda/context_gda_host.cpp has none.
void require_window(const char *call) {
    if (!has_window) refuse(call);
}

void require_host_path(const char *call) {
    if (backend != BackendType::IPC_BACKEND) require_window(call);
}

void drain() {
    if (hipStreamSynchronize(host_queue) != hipSuccess) refuse("hipStreamSynchronize");
}

// host/host.cpp gives a kernel at most one thread for each byte, counted in an int, and does not
// check the launch.
int threads_for(size_t bytes) { return std::min(static_cast<int>(bytes), 1024); }

Members &members(rocshmem_team_t team) { return *reinterpret_cast<Members *>(team); }

rocshmem_team_t make_team(const Members &pes) {
    return reinterpret_cast<rocshmem_team_t>(new Members(pes));
}

template <class Ready>
void await(const Ready &ready) {
    for (int microseconds = 20; !ready(); microseconds = std::min(2 * microseconds, 1000)) {
        usleep(microseconds);
    }
}

void barrier(Arrivals &arrivals, const Members &pes) {
    for (int pe : pes) __atomic_fetch_add(&arrivals[rank][pe], 1, kOrder);
    for (int pe : pes) {
        await([&] { return __atomic_load_n(&arrivals[pe][rank], kOrder) >= arrivals[rank][pe]; });
    }
}

bool holds(std::uint64_t seen, int cmp, std::uint64_t value) {
    const bool outcomes[] = {seen == value, seen != value, seen > value,
                             seen >= value, seen < value,  seen <= value};
    return outcomes[cmp];
}

// rocshmem.cpp: this is the start that gives a window, and RO has no other.
void require_mpiexec() {
    has_window = true;
    if (variable("OMPI_COMM_WORLD_SIZE").empty()) {
        std::fputs("stand-in: this start needs MPI\n", stderr);
        std::exit(1);
    }
    // python/rocshmem/README.md: without UCX, a window in GPU memory hangs or is refused.
    if (variable("OMPI_MCA_pml") != "ucx" || variable("OMPI_MCA_osc") != "ucx") {
        refuse("MPI_ERR_WIN: invalid window");
    }
}

bool is_on_this_node(int pe) { return !std::strcmp(job->host_names[pe], job->host_names[rank]); }

// docs/env_variables.rst: GDA and RO use IPC within a node, unless that is turned off.
bool is_reached_by_ipc(int pe) {
    if (backend == BackendType::IPC_BACKEND) return true;
    return is_on_this_node(pe) && variable("ROCSHMEM_DISABLE_MIXED_IPC") != "1";
}

void start(int file) {
    if (heaps) refuse("a second start");  // rocshmem.cpp asserts that there is no backend yet
    const std::string name = variable("ROCSHMEM_BACKEND");
    backend = BackendType::IPC_BACKEND;
    if (name == "gda") backend = BackendType::GDA_BACKEND;
    if (name == "ro") backend = BackendType::RO_BACKEND;
    if (name == "ro" || variable("ROCSHMEM_UNIQUEID_WITH_MPI") == "1") require_mpiexec();

    const size_t bytes = size * heap_stride + kAlignment;
    if (size > kMaxPes || ftruncate(file, bytes) != 0) refuse("cannot make the heaps");
    heaps = static_cast<char *>(std::aligned_alloc(kAlignment, bytes));
    mmap(heaps, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file, 0);
    madvise(heaps, bytes, MADV_DONTDUMP);
    job = reinterpret_cast<JobState *>(heaps + size * heap_stride);
    gethostname(job->host_names[rank], HOST_NAME_MAX);
    job->processes[rank] = getpid();
    struct sigaction on_abort = {};
    on_abort.sa_flags = SA_SIGINFO;
    on_abort.sa_sigaction = [](int, siginfo_t *info, void *) { _exit(info->si_value.sival_int); };
    sigaction(kAbortSignal, &on_abort, nullptr);
    if (hipStreamCreateWithFlags(&host_queue, has_window ? hipStreamNonBlocking : 0)) {
        refuse("hipStreamCreateWithFlags");
    }
    Members world;
    for (int pe = 0; pe < size; ++pe) world.push_back(pe);
    ROCSHMEM_TEAM_WORLD = make_team(world);
    rocshmem_barrier_all();
    // rocshmem.cpp: IPC cannot span nodes, and the next choices are GDA, if it has a NIC, and RO.
    const bool on_one_node = std::all_of(world.begin(), world.end(), is_on_this_node);
    if (backend == BackendType::IPC_BACKEND && !on_one_node) {
        if (name == "ipc") refuse("IPC on several nodes");
        backend = BackendType::GDA_BACKEND;
        if (variable("STAND_IN_NICS") != "0") return;
        backend = BackendType::RO_BACKEND;
        require_mpiexec();
    }
}

template <class T, class Update>
T fetch(const char *call, const Update &update) {
    require_host_path(call);
    std::uint64_t own_word = 0;
    std::uint64_t *result = has_window ? &own_word : &result_word;
    launch(host_queue, 1, [=] { __atomic_store_n(result, update(), kOrder); });
    drain();
    sched_yield();  // another thread's kernel may now overwrite the word
    return static_cast<T>(__atomic_load_n(result, kOrder));
}

}  // namespace

rocshmem_team_t ROCSHMEM_TEAM_WORLD;

int rocshmem_get_uniqueid(rocshmem_uniqueid_t *uid) {
    uid->fill(0);
    std::snprintf(reinterpret_cast<char *>(uid->data()), uid->size(), "/proc/%d/fd/%d", getpid(),
                  memfd_create("stand-in", 0));
    return 0;
}

int rocshmem_set_attr_uniqueid_args(int pe, int pes, rocshmem_uniqueid_t *uid,
                                    rocshmem_init_attr_t *attr) {
    *attr = {pe, pes, *uid, nullptr};
    return 0;
}

int rocshmem_init_attr(unsigned, rocshmem_init_attr_t *attr) {
    rank = attr->rank;
    size = attr->nranks;
    start(open(reinterpret_cast<char *>(attr->uid.data()), O_RDWR));
    return 0;
}

void rocshmem_init() {
    require_mpiexec();
    rank = std::stoi(variable("OMPI_COMM_WORLD_RANK"));
    size = std::stoi(variable("OMPI_COMM_WORLD_SIZE"));
    const std::string path = "/tmp/stand-in-" + variable("PMIX_NAMESPACE");
    start(open(path.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW, 0600));
    unlink(path.c_str());
}

void rocshmem_finalize() {
    if (!blocks.empty()) refuse("memory was not freed before finalize");
}

// ipc/backend_ipc.cpp and gda/backend_gda.cpp: MPI_Abort, or without MPI a plain abort.
void rocshmem_global_exit(int status) {
    require_window(__func__);
    for (int pe = 0; pe < size; ++pe) {
        if (pe != rank) sigqueue(job->processes[pe], kAbortSignal, {status});
    }
    _exit(status);
}

int rocshmem_my_pe() { return rank; }
int rocshmem_n_pes() { return size; }
BackendType rocshmem_query_backend_type() { return backend; }
void rocshmem_query_thread(int *provided) { *provided = 4; }

void *rocshmem_align(size_t alignment, size_t bytes) {
    rocshmem_barrier_all();
    size_t start = 0;
    for (const auto &block : blocks) {
        if (start + bytes <= block.first) break;
        start = (block.second + alignment - 1) / alignment * alignment;
    }
    if (bytes > heap_bytes || start + bytes > heap_bytes) return nullptr;
    blocks[start] = start + bytes;
    return heaps + rank * heap_stride + start;
}

void *rocshmem_malloc(size_t bytes) { return rocshmem_align(64, bytes); }

// rocshmem.cpp clears with hipMemset, which may return first, and its barrier is on the host.
void *rocshmem_calloc(size_t count, size_t bytes) {
    void *address = rocshmem_malloc(count * bytes);
    if (address && hipMemsetAsync(address, 0, count * bytes, nullptr)) refuse("hipMemset");
    rocshmem_barrier_all();
    return address;
}

void rocshmem_free(void *address) {
    rocshmem_barrier_all();
    blocks.erase(offset_of(address));
}

// gda/context_gda_host.cpp and reverse_offload/context_ro_host.cpp: null for a PE that IPC does not
// reach. With mixed IPC off, that includes the caller.
void *rocshmem_ptr(const void *dest, int pe) {
    if (!is_reached_by_ipc(pe)) return nullptr;
    return on(pe, const_cast<void *>(dest));
}

int rocshmem_buffer_register(void *address, size_t length) {
    if (!address || !length) return 1;
    return registered.emplace(static_cast<char *>(address), length).second ? 0 : 1;
}
int rocshmem_buffer_unregister(void *address) {
    return registered.erase(static_cast<char *>(address)) ? 0 : 1;
}
void rocshmem_buffer_unregister_all() { registered.clear(); }

// Through a window, a blocking put only frees its source.
void rocshmem_putmem(void *dest, const void *source, size_t bytes, int pe) {
    if (bytes == 0) return;
    require_host_path(__func__);
    if (has_window) {
        launch(host_queue, 1, [=, data = std::string(static_cast<const char *>(source), bytes)] {
            std::memcpy(on(pe, dest), data.data(), bytes);
        });
        return;
    }
    launch(host_queue, 1, [=] { std::memmove(on(pe, dest), source, bytes); });
    drain();
}
void rocshmem_getmem(void *dest, const void *source, size_t bytes, int pe) {
    if (bytes == 0) return;
    require_host_path(__func__);
    const auto get = [=] { std::memmove(dest, on(pe, source), bytes); };
    if (has_window) return get();
    launch(host_queue, 1, get);
    drain();
}
void rocshmem_putmem_nbi(void *dest, const void *source, size_t bytes, int pe) {
    if (bytes == 0) return;
    require_window(__func__);
    launch(host_queue, 1, [=] { std::memmove(on(pe, dest), source, bytes); });
}
void rocshmem_getmem_nbi(void *dest, const void *source, size_t bytes, int pe) {
    if (bytes == 0) return;
    require_window(__func__);
    launch(host_queue, 1, [=] { std::memmove(dest, on(pe, source), bytes); });
}
void rocshmem_quiet() {
    require_host_path(__func__);
    drain();
}
void rocshmem_fence() {
    require_host_path(__func__);
    if (has_window) drain();
}

void rocshmem_putmem_on_stream(void *dest, const void *source, size_t bytes, int pe,
                               hipStream_t stream) {
    launch(stream, threads_for(bytes),
           [=] { carry(on(pe, dest), local(source), bytes, rank, pe); });
}
void rocshmem_getmem_on_stream(void *dest, const void *source, size_t bytes, int pe,
                               hipStream_t stream) {
    launch(stream, threads_for(bytes),
           [=] { carry(local(dest), on(pe, source), bytes, pe, rank); });
}

void rocshmem_putmem_signal_on_stream(void *dest, const void *source, size_t bytes,
                                      std::uint64_t *signal, std::uint64_t value, int op, int pe,
                                      hipStream_t stream) {
    stand_in::meet_ro_defect("AIROCSHMEM-217");
    launch(stream, threads_for(bytes), [=] {
        std::memmove(on(pe, dest), local(source), bytes);
        if (op == 0) return __atomic_store_n(on(pe, signal), value, kOrder);
        __atomic_fetch_add(on(pe, signal), value, kOrder);
    });
}

void rocshmem_signal_wait_until_on_stream(std::uint64_t *signal, int cmp, std::uint64_t value,
                                          hipStream_t stream) {
    launch(stream, 1, [=] {
        await([=] { return holds(__atomic_load_n(on(rank, signal), kOrder), cmp, value); });
    });
}

int rocshmem_team_split_strided(rocshmem_team_t parent, int start, int stride, int count,
                                const rocshmem_team_config_t *, long, rocshmem_team_t *team) {
    if (user_teams >= kMaxUserTeams) return -1;
    Members pes;
    for (int index = 0; index < count; ++index) {
        pes.push_back(members(parent).at(start + index * stride));
    }
    if (std::count(pes.begin(), pes.end(), rank) == 0) return 0;
    *team = make_team(pes);
    ++user_teams;
    return 0;
}

void rocshmem_team_destroy(rocshmem_team_t team) {
    delete &members(team);
    --user_teams;
}

// host/host.cpp: without a window, a barrier completes nothing.
void rocshmem_barrier(rocshmem_team_t team) {
    if (has_window) drain();
    rocshmem_team_sync(team);
}
void rocshmem_team_sync(rocshmem_team_t team) { barrier(job->on_host, members(team)); }
void rocshmem_barrier_all() { rocshmem_barrier(ROCSHMEM_TEAM_WORLD); }
void rocshmem_sync_all() { rocshmem_team_sync(ROCSHMEM_TEAM_WORLD); }

void rocshmem_team_sync_on_stream(rocshmem_team_t team, hipStream_t stream) {
    launch(stream, 1, [=] { barrier(job->on_device, members(team)); });
}
void rocshmem_barrier_on_stream(rocshmem_team_t team, hipStream_t stream) {
    rocshmem_team_sync_on_stream(team, stream);
}
void rocshmem_barrier_all_on_stream(hipStream_t stream) {
    rocshmem_barrier_on_stream(ROCSHMEM_TEAM_WORLD, stream);
}
void rocshmem_sync_all_on_stream(hipStream_t stream) {
    rocshmem_team_sync_on_stream(ROCSHMEM_TEAM_WORLD, stream);
}

void rocshmem_alltoallmem_on_stream(rocshmem_team_t team, void *dest, const void *source,
                                    size_t bytes, hipStream_t stream) {
    launch(stream, threads_for(bytes), [=] {
        const Members &pes = members(team);
        const size_t me = std::find(pes.begin(), pes.end(), rank) - pes.begin();
        barrier(job->on_device, pes);
        for (size_t index = 0; index < pes.size(); ++index) {
            std::memmove(on(rank, static_cast<char *>(dest)) + index * bytes,
                         on(pes[index], static_cast<const char *>(source)) + me * bytes, bytes);
        }
        barrier(job->on_device, pes);
    });
}

void rocshmem_broadcastmem_on_stream(rocshmem_team_t team, void *dest, const void *source,
                                     size_t bytes, int root, hipStream_t stream) {
    launch(stream, threads_for(bytes), [=] {
        const Members &pes = members(team);
        barrier(job->on_device, pes);
        if (pes[root] != rank) std::memmove(on(rank, dest), on(pes[root], source), bytes);
        barrier(job->on_device, pes);
    });
}

// ipc/context_ipc_host.cpp: an add that fetches nothing is only queued, and writes the result word.
#define ROW(name, T)                                                                             \
    T rocshmem_##name##_atomic_fetch(T *source, int pe) {                                        \
        return rocshmem_##name##_atomic_fetch_add(source, 0, pe);                                \
    }                                                                                            \
    T rocshmem_##name##_atomic_fetch_add(T *dest, T value, int pe) {                             \
        return fetch<T>(__func__,                                                                \
                        [=] { return __atomic_fetch_add(on(pe, dest), value, kOrder); });        \
    }                                                                                            \
    T rocshmem_##name##_atomic_fetch_inc(T *dest, int pe) {                                      \
        return rocshmem_##name##_atomic_fetch_add(dest, 1, pe);                                  \
    }                                                                                            \
    void rocshmem_##name##_atomic_add(T *dest, T value, int pe) {                                \
        require_host_path(__func__);                                                             \
        launch(host_queue, 1,                                                                    \
               [=] { result_word = __atomic_fetch_add(on(pe, dest), value, kOrder); });          \
    }                                                                                            \
    void rocshmem_##name##_atomic_inc(T *dest, int pe) {                                         \
        rocshmem_##name##_atomic_add(dest, 1, pe);                                               \
    }                                                                                            \
    T rocshmem_##name##_atomic_compare_swap(T *dest, T cond, T value, int pe) {                  \
        return fetch<T>(__func__,                                                                \
                        [=] { return __sync_val_compare_and_swap(on(pe, dest), cond, value); }); \
    }
STAND_IN_INTEGERS(ROW)

void rocshmem_dump_stats() { refuse(__func__); }
void rocshmem_reset_stats() { refuse(__func__); }

}  // namespace rocshmem

namespace stand_in {

using namespace rocshmem;

void refuse(const char *what) {
    std::fprintf(stderr, "stand-in: %s\n", what);
    std::abort();
}

void meet_ro_defect(const char *ticket) {
    static const std::string striking = variable("STAND_IN_RO_DEFECTS");
    if (backend == BackendType::RO_BACKEND && striking.find(ticket) != striking.npos)
        refuse(ticket);
}

int this_pe() { return rank; }
std::uint64_t *world() { return ROCSHMEM_TEAM_WORLD; }
const std::vector<int> &members_of(std::uint64_t *team) { return members(team); }
void meet_on_device(std::uint64_t *team) { barrier(job->on_device, members(team)); }

void *remote(const void *address, int pe) { return on(pe, const_cast<void *>(address)); }
void require_reachable(const void *local_address) { local(local_address); }
void *mapped(const void *address, int pe) { return rocshmem_ptr(address, pe); }

void carry(void *dest, const void *source, std::size_t bytes, int from, int to) {
    static const std::string bad_link = variable("STAND_IN_BAD_LINK");
    std::memmove(dest, source, bytes);
    if (bytes > 4096 && bad_link == std::to_string(from) + "," + std::to_string(to)) {
        static_cast<char *>(dest)[4000] ^= 1;
    }
}

}  // namespace stand_in
