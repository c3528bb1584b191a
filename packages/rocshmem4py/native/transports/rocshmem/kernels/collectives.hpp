// Barriers and collectives. Each kernel is one workgroup.
#pragma once

#include "threads.hpp"

namespace rocshmem4py::kernels {

// These two are in the order of BARRIERS and COLLECTIVES in the cases.
enum class Barrier { all, all_wg, ctx, quiet_and_sync_wg };
enum class Collective { sum_reduce, broadcast, alltoall, fcollect };

__device__ inline void meet(Barrier barrier, rocshmem_ctx_t ctx, rocshmem_team_t team) {
    __syncthreads();
    if (barrier == Barrier::all && thread() == 0) rocshmem_barrier_all();
    if (barrier == Barrier::all_wg) rocshmem_barrier_all_wg();
    if (barrier == Barrier::ctx && thread() == 0) rocshmem_ctx_barrier(ctx, team);
    if (barrier == Barrier::quiet_and_sync_wg) {
        rocshmem_quiet();
        __syncthreads();
        rocshmem_sync_all_wg();
    }
    publish();
}

// The second barrier keeps the end of a kernel from completing what the first has not.
__global__ void put_barrier_read(Barrier barrier, rocshmem_team_t team, int *seen, int *inboxes,
                                 const int *source, long count, rocshmem_ctx_t *handles) {
    GroupContext context(handles);
    const rocshmem_ctx_t ctx = barrier == Barrier::ctx ? context.ctx : ROCSHMEM_CTX_DEFAULT;
    const int pes = rocshmem_n_pes();
    for (int pe = 0; pe < pes && thread() == 0; ++pe) {
        rocshmem_ctx_int_put_nbi(ctx, inboxes + rocshmem_my_pe() * count, source, count, pe);
    }
    meet(barrier, ctx, team);
    snapshot(seen, inboxes, pes * count);
    meet(barrier, ctx, team);
    context.finish();
}

__global__ void collect(Collective collective, rocshmem_team_t team, int *dest, const int *source,
                        int count, int root, rocshmem_ctx_t *handle, int *status) {
    const int refusal = rocshmem_wg_team_create_ctx(team, 0, handle);
    if (thread() == 0) *status = refusal;
    publish();
    const rocshmem_ctx_t ctx = *handle;
    if (ctx == ROCSHMEM_CTX_INVALID) return;
    switch (collective) {
        case Collective::sum_reduce:
            if (const int error = rocshmem_ctx_int_sum_reduce_wg(ctx, team, dest, source, count)) {
                *status = error;
            }
            break;
        case Collective::broadcast:
            rocshmem_ctx_int_broadcast_wg(ctx, team, dest, source, count, root);
            break;
        case Collective::alltoall:
            rocshmem_ctx_int_alltoall_wg(ctx, team, dest, source, count);
            break;
        case Collective::fcollect:
            rocshmem_ctx_int_fcollect_wg(ctx, team, dest, source, count);
            break;
    }
    rocshmem_ctx_quiet(ctx);
    __syncthreads();
    rocshmem_wg_ctx_destroy(handle);
}

}  // namespace rocshmem4py::kernels
