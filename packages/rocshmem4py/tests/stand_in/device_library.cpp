// rocSHMEM's device-side calls, for kernels that run on the host. A put or a get is held back for
// as long as OpenSHMEM's rules allow, while flags and atomics overtake it at once.
#define STAND_IN_DEVICE_PASS
#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <rocshmem/rocshmem.hpp>

#include "host_hip/grid.hpp"
#include "job.hpp"

namespace rocshmem {
namespace {

using namespace stand_in;
using std::size_t;

constexpr int kOrder = __ATOMIC_SEQ_CST;
constexpr int kEveryWave = -1;

enum class Kind { put, put_nbi, get, get_nbi };

struct Held {
    void *context;
    unsigned group;
    int wave;
    int pe;
    bool is_put;
    bool is_fenced;
    char *dest;
    const char *source;
    size_t bytes;
    std::vector<char> copy_of_source;  // a blocking put has given its source back
};

struct Context {
    bool is_taken;
};

// envvar.cpp: ROCSHMEM_MAX_NUM_CONTEXTS is 32 by default.
const char *const context_limit = std::getenv("ROCSHMEM_MAX_NUM_CONTEXTS");
std::vector<Context> contexts(context_limit ? std::atoi(context_limit) : 32);
Context default_context;
thread_local std::vector<Held> held;

int this_wave() { return threadIdx.x / warpSize; }

// A fence or a quiet is sure to reach only what its own wave had a part in.
bool is_mine(const Held &copy, rocshmem_ctx_t ctx) {
    if (copy.context != ctx.ctx_opaque || copy.group != blockIdx.x) return false;
    return copy.wave == kEveryWave || copy.wave == this_wave();
}

void deliver(const Held &copy) {
    const char *source = copy.copy_of_source.empty() ? copy.source : copy.copy_of_source.data();
    const int me = this_pe();
    carry(copy.dest, source, copy.bytes, copy.is_put ? me : copy.pe, copy.is_put ? copy.pe : me);
}

template <class Condition>
void deliver_if(const Condition &is_due) {
    for (const Held &copy : held) {
        if (is_due(copy)) deliver(copy);
    }
    held.erase(std::remove_if(held.begin(), held.end(), is_due), held.end());
}

// Whatever goes to a PE comes after the puts to it that have been fenced.
void follow_fenced_puts(rocshmem_ctx_t ctx, int pe) {
    if (!ctx.ctx_opaque) refuse("an invalid context");
    deliver_if([=](const Held &copy) {
        return copy.is_fenced && copy.context == ctx.ctx_opaque && copy.pe == pe;
    });
}

void issue(rocshmem_ctx_t ctx, Scope scope, Kind kind, void *dest, const void *source, size_t bytes,
           int pe) {
    const bool is_put = kind == Kind::put || kind == Kind::put_nbi;
    if (!is_put) meet_ro_defect("AIROCSHMEM-120");
    together(scope, [&] {
        follow_fenced_puts(ctx, pe);
        require_reachable(is_put ? source : dest);
        char *to = static_cast<char *>(is_put ? remote(dest, pe) : dest);
        const char *from = static_cast<const char *>(is_put ? source : remote(source, pe));
        const int wave = scope == Scope::group ? kEveryWave : this_wave();
        Held copy{ctx.ctx_opaque, blockIdx.x, wave, pe, is_put, false, to, from, bytes, {}};
        if (kind == Kind::get) return deliver(copy);
        if (kind == Kind::put) copy.copy_of_source.assign(from, from + bytes);
        held.push_back(std::move(copy));
        after_grid([] { deliver_if([](const Held &) { return true; }); });
    });
}

template <class T>
T *word_on(rocshmem_ctx_t ctx, T *address, int pe) {
    follow_fenced_puts(ctx, pe);
    return static_cast<T *>(remote(address, pe));
}

void put_signal(Scope scope, void *dest, const void *source, size_t bytes, std::uint64_t *signal,
                std::uint64_t value, int op, int pe) {
    together(scope, [&] {
        std::uint64_t *word = word_on(ROCSHMEM_CTX_DEFAULT, signal, pe);
        require_reachable(source);
        carry(remote(dest, pe), source, bytes, this_pe(), pe);
        if (op == ROCSHMEM_SIGNAL_SET) return __atomic_store_n(word, value, kOrder);
        __atomic_fetch_add(word, value, kOrder);
    });
}

template <class T>
void wait_until(T *word, int cmp, T value) {
    suspend_until([=] {
        const T seen = __atomic_load_n(word, kOrder);
        const bool outcomes[] = {seen == value, seen != value, seen > value,
                                 seen >= value, seen < value,  seen <= value};
        return outcomes[cmp];
    });
}

void barrier(rocshmem_ctx_t ctx, rocshmem_team_t team) {
    deliver_if([=](const Held &copy) { return copy.context == ctx.ctx_opaque; });
    meet_on_device(team);
}

// Calls `take` with the index and the source of each member, and this PE's own index.
template <class Take>
void collective(rocshmem_ctx_t ctx, rocshmem_team_t team, const int *source, const Take &take) {
    if (!ctx.ctx_opaque) refuse("an invalid context");
    together(Scope::group, [&] {
        const std::vector<int> &pes = members_of(team);
        const int me = std::find(pes.begin(), pes.end(), this_pe()) - pes.begin();
        meet_on_device(team);
        for (int index = 0; index < static_cast<int>(pes.size()); ++index) {
            take(index, static_cast<const int *>(remote(source, pes[index])), me);
        }
        meet_on_device(team);
    });
}

}  // namespace

rocshmem_ctx_t ROCSHMEM_CTX_DEFAULT{&default_context, nullptr};
rocshmem_ctx_t ROCSHMEM_CTX_INVALID{nullptr, nullptr};

inline namespace on_device {

#define DEFINE(unused, name, T, width, scope, kind)                                       \
    void rocshmem_ctx_##name(rocshmem_ctx_t ctx, T *dest, const T *source, size_t nelems, \
                             int pe) {                                                    \
        issue(ctx, Scope::scope, Kind::kind, dest, source, nelems * width, pe);           \
    }                                                                                     \
    void rocshmem_##name(T *dest, const T *source, size_t nelems, int pe) {               \
        rocshmem_ctx_##name(ROCSHMEM_CTX_DEFAULT, dest, source, nelems, pe);              \
    }
STAND_IN_COPIES(DEFINE, )
#undef DEFINE

#define DEFINE(name, T, width, scope)                                                    \
    void rocshmem_##name(T *dest, const T *source, size_t nelems, std::uint64_t *signal, \
                         std::uint64_t value, int op, int pe) {                          \
        put_signal(Scope::scope, dest, source, nelems * width, signal, value, op, pe);   \
    }
DEFINE(putmem_signal_wave, void, 1, wave)
DEFINE(putmem_signal_wg, void, 1, group)
DEFINE(ulong_put_signal, unsigned long, 8, thread)
#undef DEFINE

int rocshmem_my_pe() { return this_pe(); }
int rocshmem_n_pes() { return members_of(world()).size(); }
void *rocshmem_ptr(const void *dest, int pe) { return mapped(dest, pe); }

// rocshmem_gpu.cpp: the first thread alone takes a context, and alone gets the status.
int rocshmem_wg_ctx_create(std::int64_t, rocshmem_ctx_t *ctx) {
    if (threadIdx.x == 0) {
        const auto is_free = [](const Context &each) { return !each.is_taken; };
        const auto found = std::find_if(contexts.begin(), contexts.end(), is_free);
        *ctx = ROCSHMEM_CTX_INVALID;
        if (found != contexts.end()) {
            found->is_taken = true;
            ctx->ctx_opaque = &*found;
        }
    }
    __syncthreads();
    return threadIdx.x == 0 && *ctx == ROCSHMEM_CTX_INVALID ? -1 : 0;
}

int rocshmem_wg_team_create_ctx(rocshmem_team_t team, long options, rocshmem_ctx_t *ctx) {
    if (team != world()) refuse("a context of a team other than the world");
    return rocshmem_wg_ctx_create(options, ctx);
}

void rocshmem_wg_ctx_destroy(rocshmem_ctx_t *ctx) {
    if (threadIdx.x != 0 || *ctx == ROCSHMEM_CTX_INVALID) return;
    static_cast<Context *>(ctx->ctx_opaque)->is_taken = false;
}

void rocshmem_ctx_fence(rocshmem_ctx_t ctx) {
    meet_ro_defect("AIROCSHMEM-418");
    for (Held &copy : held) copy.is_fenced |= copy.is_put && is_mine(copy, ctx);
}
void rocshmem_ctx_quiet(rocshmem_ctx_t ctx) {
    deliver_if([=](const Held &copy) { return is_mine(copy, ctx); });
}
void rocshmem_fence() { rocshmem_ctx_fence(ROCSHMEM_CTX_DEFAULT); }
void rocshmem_quiet() { rocshmem_ctx_quiet(ROCSHMEM_CTX_DEFAULT); }

void rocshmem_int_p(int *dest, int value, int pe) {
    __atomic_store_n(word_on(ROCSHMEM_CTX_DEFAULT, dest, pe), value, kOrder);
}
void rocshmem_long_p(long *dest, long value, int pe) {
    __atomic_store_n(word_on(ROCSHMEM_CTX_DEFAULT, dest, pe), value, kOrder);
}
void rocshmem_ctx_long_atomic_add(rocshmem_ctx_t ctx, long *dest, long value, int pe) {
    meet_ro_defect("AIROCSHMEM-211");
    __atomic_fetch_add(word_on(ctx, dest, pe), value, kOrder);
}
void rocshmem_long_atomic_add(long *dest, long value, int pe) {
    rocshmem_ctx_long_atomic_add(ROCSHMEM_CTX_DEFAULT, dest, value, pe);
}
long rocshmem_long_atomic_fetch_add(long *dest, long value, int pe) {
    meet_ro_defect("AIROCSHMEM-324");
    long *word = word_on(ROCSHMEM_CTX_DEFAULT, dest, pe);
    return __atomic_fetch_add(word, value, kOrder);
}

void rocshmem_int_wait_until(int *word, int cmp, int value) { wait_until(word, cmp, value); }
void rocshmem_ulong_wait_until(unsigned long *word, int cmp, unsigned long value) {
    wait_until(word, cmp, value);
}
void rocshmem_uint64_wait_until(std::uint64_t *word, int cmp, std::uint64_t value) {
    wait_until(word, cmp, value);
}

void rocshmem_ctx_barrier(rocshmem_ctx_t ctx, rocshmem_team_t team) { barrier(ctx, team); }
void rocshmem_barrier_all() { barrier(ROCSHMEM_CTX_DEFAULT, world()); }
void rocshmem_barrier_all_wg() { together(Scope::group, rocshmem_barrier_all); }
void rocshmem_sync_all_wg() {
    together(Scope::group, [] { meet_on_device(world()); });
}

int rocshmem_ctx_int_sum_reduce_wg(rocshmem_ctx_t ctx, rocshmem_team_t team, int *dest,
                                   const int *source, int count) {
    collective(ctx, team, source, [=](int index, const int *theirs, int) {
        if (index == 0) std::fill_n(dest, count, 0);
        for (int at = 0; at < count; ++at) dest[at] += theirs[at];
    });
    return 0;
}
void rocshmem_ctx_int_broadcast_wg(rocshmem_ctx_t ctx, rocshmem_team_t team, int *dest,
                                   const int *source, int count, int root) {
    collective(ctx, team, source, [=](int index, const int *theirs, int me) {
        if (index == root && me != root) std::copy_n(theirs, count, dest);
    });
}
void rocshmem_ctx_int_alltoall_wg(rocshmem_ctx_t ctx, rocshmem_team_t team, int *dest,
                                  const int *source, int count) {
    collective(ctx, team, source, [=](int index, const int *theirs, int me) {
        std::copy_n(theirs + me * count, count, dest + index * count);
    });
}
void rocshmem_ctx_int_fcollect_wg(rocshmem_ctx_t ctx, rocshmem_team_t team, int *dest,
                                  const int *source, int count) {
    collective(ctx, team, source, [=](int index, const int *theirs, int) {
        std::copy_n(theirs, count, dest + index * count);
    });
}

}  // namespace on_device

// rocshmem_gpu.cpp: it copies on the stream, and does not wait.
int rocshmem_hipmodule_init(hipModule_t module, hipStream_t stream) {
    void *theirs = nullptr;
    size_t bytes = 0;
    if (hipModuleGetGlobal(&theirs, &bytes, module, "ROCSHMEM_CTX_DEFAULT")) return 1;
    if (bytes != sizeof(rocshmem_ctx_t)) return 1;
    return hipMemcpyAsync(theirs, &ROCSHMEM_CTX_DEFAULT, bytes, hipMemcpyDefault, stream);
}

void *rocshmem_get_device_ctx() { return ROCSHMEM_CTX_DEFAULT.ctx_opaque; }

}  // namespace rocshmem
