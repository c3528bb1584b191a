// The declared calls on a shared file, so that the rocshmem transport's own logic can run. Streams
// finish at once. It shows nothing about rocSHMEM, and a call that it does not model aborts.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <map>
#include <rocshmem/rocshmem.hpp>
#include <vector>

namespace rocshmem {
namespace {

using std::size_t;
using Members = std::vector<int>;

constexpr size_t kHeap = 64 << 20;
constexpr int kMaxPes = 8;
constexpr int kOrder = __ATOMIC_SEQ_CST;

int rank, size;
char *heaps;
std::uint64_t (*arrivals)[kMaxPes];  // how often each PE has come to meet each other
std::map<size_t, size_t> blocks;     // start to end

[[noreturn]] void refuse(const char *what) {
    std::fprintf(stderr, "stand-in: %s\n", what);
    std::abort();
}

// Both sides of a transfer must be symmetric, as on the strictest backend.
template <class T>
T *on(int pe, T *address) {
    const size_t offset = reinterpret_cast<const char *>(address) - (heaps + rank * kHeap);
    if (offset >= kHeap) refuse("an address is outside the symmetric heap");
    return reinterpret_cast<T *>(heaps + pe * kHeap + offset);
}

Members &members(rocshmem_team_t team) { return *reinterpret_cast<Members *>(team); }

rocshmem_team_t make_team(const Members &pes) {
    return reinterpret_cast<rocshmem_team_t>(new Members(pes));
}

}  // namespace

rocshmem_team_t ROCSHMEM_TEAM_WORLD;

int rocshmem_get_uniqueid(rocshmem_uniqueid_t *uid) {
    std::snprintf(reinterpret_cast<char *>(uid->data()), uid->size(), "/proc/%d/fd/%d", getpid(),
                  memfd_create("stand-in", 0));
    return 0;
}

int rocshmem_set_attr_uniqueid_args(int pe, int pes, rocshmem_uniqueid_t *uid,
                                    rocshmem_init_attr_t *attr) {
    *attr = {pe, pes, *uid, nullptr};
    return pes > kMaxPes;
}

int rocshmem_init_attr(unsigned, rocshmem_init_attr_t *attr) {
    rank = attr->rank;
    size = attr->nranks;
    const size_t bytes = (size + 1) * kHeap;
    const int file = open(reinterpret_cast<char *>(attr->uid.data()), O_RDWR);
    if (ftruncate(file, bytes) != 0) return 1;
    heaps = static_cast<char *>(std::aligned_alloc(kHeap, bytes));
    mmap(heaps, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file, 0);
    arrivals = reinterpret_cast<decltype(arrivals)>(heaps + size * kHeap);
    Members world;
    for (int pe = 0; pe < size; ++pe) world.push_back(pe);
    ROCSHMEM_TEAM_WORLD = make_team(world);
    rocshmem_barrier_all();
    return 0;
}

void rocshmem_finalize() {
    if (!blocks.empty()) refuse("memory was not freed before finalize");
}

int rocshmem_my_pe() { return rank; }
int rocshmem_n_pes() { return size; }

void *rocshmem_align(size_t alignment, size_t bytes) {
    rocshmem_barrier_all();
    size_t start = 0;
    for (const auto &block : blocks) {
        if (start + bytes <= block.first) break;
        start = (block.second + alignment - 1) / alignment * alignment;
    }
    if (bytes > kHeap || start + bytes > kHeap) return nullptr;
    blocks[start] = start + bytes;
    return heaps + rank * kHeap + start;
}

void *rocshmem_malloc(size_t bytes) { return rocshmem_align(64, bytes); }

void *rocshmem_calloc(size_t count, size_t bytes) {
    void *address = rocshmem_malloc(count * bytes);
    return address ? std::memset(address, 0, count * bytes) : nullptr;
}

void rocshmem_free(void *address) {
    rocshmem_barrier_all();
    blocks.erase(on(0, static_cast<char *>(address)) - heaps);
}

void *rocshmem_ptr(const void *dest, int pe) { return on(pe, const_cast<void *>(dest)); }

void rocshmem_putmem(void *dest, const void *source, size_t bytes, int pe) {
    std::memmove(on(pe, dest), on(rank, source), bytes);
}
void rocshmem_getmem(void *dest, const void *source, size_t bytes, int pe) {
    std::memmove(on(rank, dest), on(pe, source), bytes);
}
void rocshmem_putmem_nbi(void *dest, const void *source, size_t bytes, int pe) {
    rocshmem_putmem(dest, source, bytes, pe);
}
void rocshmem_getmem_nbi(void *dest, const void *source, size_t bytes, int pe) {
    rocshmem_getmem(dest, source, bytes, pe);
}
void rocshmem_putmem_on_stream(void *dest, const void *source, size_t bytes, int pe, hipStream_t) {
    rocshmem_putmem(dest, source, bytes, pe);
}
void rocshmem_getmem_on_stream(void *dest, const void *source, size_t bytes, int pe, hipStream_t) {
    rocshmem_getmem(dest, source, bytes, pe);
}
void rocshmem_quiet() { __atomic_thread_fence(kOrder); }
void rocshmem_fence() { rocshmem_quiet(); }

void rocshmem_putmem_signal_on_stream(void *dest, const void *source, size_t bytes,
                                      std::uint64_t *signal, std::uint64_t value, int op, int pe,
                                      hipStream_t) {
    rocshmem_putmem(dest, source, bytes, pe);
    if (op == 0) return __atomic_store_n(on(pe, signal), value, kOrder);
    rocshmem_uint64_atomic_add(signal, value, pe);
}

void rocshmem_signal_wait_until_on_stream(std::uint64_t *signal, int cmp, std::uint64_t value,
                                          hipStream_t) {
    if (cmp != 0) refuse("only ROCSHMEM_CMP_EQ is modelled");
    while (rocshmem_uint64_atomic_fetch(signal, rank) != value) usleep(20);
}

int rocshmem_team_split_strided(rocshmem_team_t parent, int start, int stride, int count,
                                const rocshmem_team_config_t *, long, rocshmem_team_t *team) {
    Members pes;
    for (int index = 0; index < count; ++index) {
        pes.push_back(members(parent).at(start + index * stride));
    }
    for (int pe : pes) {
        if (pe == rank) *team = make_team(pes);
    }
    return 0;
}

void rocshmem_team_destroy(rocshmem_team_t team) { delete &members(team); }

void rocshmem_barrier(rocshmem_team_t team) {
    for (int pe : members(team)) __atomic_fetch_add(&arrivals[rank][pe], 1, kOrder);
    for (int pe : members(team)) {
        while (__atomic_load_n(&arrivals[pe][rank], kOrder) < arrivals[rank][pe]) usleep(20);
    }
}
void rocshmem_barrier_all() { rocshmem_barrier(ROCSHMEM_TEAM_WORLD); }
void rocshmem_sync_all() { rocshmem_barrier_all(); }
void rocshmem_team_sync(rocshmem_team_t team) { rocshmem_barrier(team); }
void rocshmem_barrier_all_on_stream(hipStream_t) { rocshmem_barrier_all(); }
void rocshmem_sync_all_on_stream(hipStream_t) { rocshmem_barrier_all(); }
void rocshmem_barrier_on_stream(rocshmem_team_t team, hipStream_t) { rocshmem_barrier(team); }
void rocshmem_team_sync_on_stream(rocshmem_team_t team, hipStream_t) { rocshmem_barrier(team); }

void rocshmem_alltoallmem_on_stream(rocshmem_team_t team, void *dest, const void *source,
                                    size_t bytes, hipStream_t) {
    const Members &pes = members(team);
    size_t me = 0;
    while (pes[me] != rank) ++me;
    rocshmem_barrier(team);
    for (size_t index = 0; index < pes.size(); ++index) {
        rocshmem_getmem(static_cast<char *>(dest) + index * bytes,
                        static_cast<const char *>(source) + me * bytes, bytes, pes[index]);
    }
    rocshmem_barrier(team);
}

void rocshmem_broadcastmem_on_stream(rocshmem_team_t team, void *dest, const void *source,
                                     size_t bytes, int root, hipStream_t) {
    rocshmem_barrier(team);
    if (members(team)[root] != rank) rocshmem_getmem(dest, source, bytes, members(team)[root]);
    rocshmem_barrier(team);
}

#define ROW(name, T)                                                                    \
    T rocshmem_##name##_atomic_fetch(T *source, int pe) {                               \
        return __atomic_load_n(on(pe, source), kOrder);                                 \
    }                                                                                   \
    T rocshmem_##name##_atomic_fetch_add(T *dest, T value, int pe) {                    \
        return __atomic_fetch_add(on(pe, dest), value, kOrder);                         \
    }                                                                                   \
    T rocshmem_##name##_atomic_fetch_inc(T *dest, int pe) {                             \
        return rocshmem_##name##_atomic_fetch_add(dest, 1, pe);                         \
    }                                                                                   \
    void rocshmem_##name##_atomic_add(T *dest, T value, int pe) {                       \
        rocshmem_##name##_atomic_fetch_add(dest, value, pe);                            \
    }                                                                                   \
    void rocshmem_##name##_atomic_inc(T *dest, int pe) {                                \
        rocshmem_##name##_atomic_fetch_add(dest, 1, pe);                                \
    }                                                                                   \
    T rocshmem_##name##_atomic_compare_swap(T *dest, T cond, T value, int pe) {         \
        __atomic_compare_exchange_n(on(pe, dest), &cond, value, false, kOrder, kOrder); \
        return cond;                                                                    \
    }
STAND_IN_INTEGERS(ROW)

void rocshmem_init() { refuse(__func__); }
int rocshmem_hipmodule_init(hipModule_t, hipStream_t) { refuse(__func__); }
void rocshmem_global_exit(int) { refuse(__func__); }
void rocshmem_query_thread(int *) { refuse(__func__); }
void *rocshmem_get_device_ctx() { refuse(__func__); }
void rocshmem_dump_stats() { refuse(__func__); }
void rocshmem_reset_stats() { refuse(__func__); }
int rocshmem_buffer_register(void *, size_t) { refuse(__func__); }
int rocshmem_buffer_unregister(void *) { refuse(__func__); }
void rocshmem_buffer_unregister_all() { refuse(__func__); }

}  // namespace rocshmem
