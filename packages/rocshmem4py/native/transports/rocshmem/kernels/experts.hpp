// Tokens go to their experts and come back, by the calls that DeepEP makes.
#pragma once

#include "threads.hpp"

namespace rocshmem4py::kernels {

// A route is one of a token's choices of expert. Expert e lives on PE e % n_pes, and multiplies by
// e + 1. All members are 8 bytes wide, in the order in which the case lists them.
struct Layer {
    long routes;
    long choices;          // routes for each token
    long hidden;           // ints in a token
    const int *tokens;     // [token][hidden]
    const int *experts;    // [route]
    int *arrived_tokens;   // [sender][route][hidden]
    int *arrived_experts;  // [sender][route], -1 at first
    int *products;         // [sender][route][hidden]
    int *returned;         // [route][hidden]
    int *combined;         // [token][hidden]
    Word *dispatched;      // [sender]: its number of routes to this PE, plus one
    Word *finished;        // [the experts' PE]
    rocshmem_ctx_t *handles;
};

__device__ inline void announce(rocshmem_ctx_t ctx, Word *flag, long value, int pe) {
    rocshmem_ctx_fence(ctx);
    __syncthreads();
    if (thread() == 0) rocshmem_ctx_long_atomic_add(ctx, reinterpret_cast<long *>(flag), value, pe);
}

__device__ inline void await(Word *flag) {
    if (thread() == 0) rocshmem_uint64_wait_until(flag, ROCSHMEM_CMP_NE, 0);
    publish();
}

__device__ inline void dispatch(const Layer &layer, rocshmem_ctx_t ctx, int pe) {
    const int me = rocshmem_my_pe();
    long sent = 0;
    for (long route = 0; route < layer.routes; ++route) {
        if (layer.experts[route] % rocshmem_n_pes() != pe) continue;
        if (sent++ % waves() != wave()) continue;
        const long slot = me * layer.routes + route;
        const int *token = layer.tokens + route / layer.choices * layer.hidden;
        rocshmem_ctx_schar_put_nbi_wave(
            ctx, reinterpret_cast<signed char *>(layer.arrived_tokens + slot * layer.hidden),
            reinterpret_cast<const signed char *>(token), layer.hidden * sizeof(int), pe);
        if (leads_wave()) {
            rocshmem_ctx_int_put_nbi(ctx, layer.arrived_experts + slot, layer.experts + route, 1,
                                     pe);
        }
    }
    announce(ctx, layer.dispatched + me, sent + 1, pe);
}

__device__ inline void serve(const Layer &layer, rocshmem_ctx_t ctx, int sender) {
    await(layer.dispatched + sender);
    const long first = sender * layer.routes * layer.hidden;
    const volatile int *experts = layer.arrived_experts + sender * layer.routes;
    const volatile int *tokens = layer.arrived_tokens + first;
    int *products = layer.products + first;
    for (long at = thread(); at < layer.routes * layer.hidden; at += threads()) {
        products[at] = tokens[at] * (experts[at / layer.hidden] + 1);
    }
    publish();
    for (long route = wave(); route < layer.routes; route += waves()) {
        if (experts[route] < 0) continue;
        const long at = route * layer.hidden;
        rocshmem_ctx_int_put_nbi_wave(ctx, layer.returned + at, products + at, layer.hidden,
                                      sender);
    }
    announce(ctx, layer.finished + rocshmem_my_pe(), 1, sender);
}

__device__ inline void combine(const Layer &layer, int pe) {
    await(layer.finished + pe);
    const volatile int *returned = layer.returned;
    for (long route = 0; route < layer.routes; ++route) {
        if (layer.experts[route] % rocshmem_n_pes() != pe) continue;
        int *sum = layer.combined + route / layer.choices * layer.hidden;
        for (long at = thread(); at < layer.hidden; at += threads()) {
            atomicAdd(sum + at, returned[route * layer.hidden + at]);
        }
    }
}

// The workgroups share out the PEs. They must be few enough to run side by side.
__global__ void dispatch_and_combine(const Layer *described) {
    const Layer layer = *described;
    GroupContext context(layer.handles);
    const int pes = rocshmem_n_pes();
    for (int pe = group(); pe < pes; pe += groups()) dispatch(layer, context.ctx, pe);
    for (int pe = group(); pe < pes; pe += groups()) serve(layer, context.ctx, pe);
    for (int pe = group(); pe < pes; pe += groups()) combine(layer, pe);
    context.finish();
}

}  // namespace rocshmem4py::kernels
