// Puts and gets by thread, wave and workgroup.
#pragma once

#include "threads.hpp"

namespace rocshmem4py::kernels {

enum class Scope { thread, wave, group };

struct Piece {
    long dest_at;
    long source_at;
    long count;
};

// An alltoall in pieces. Each buffer has a row for each PE.
template <Scope scope, bool is_put, class T, class Call>
__device__ void exchange(T *dest, const T *source, long row, const Piece *pieces, long count,
                         const Call &call) {
    const int per_group = scope == Scope::group ? 1 : scope == Scope::wave ? waves() : threads();
    const int in_group = scope == Scope::group ? 0 : scope == Scope::wave ? wave() : thread();
    const int me = rocshmem_my_pe();
    for (int pe = 0; pe < rocshmem_n_pes(); ++pe) {
        T *dest_row = dest + row * (is_put ? me : pe);
        const T *source_row = source + row * (is_put ? pe : me);
        for (long at = in_group * groups() + group(); at < count; at += per_group * groups()) {
            const Piece piece = pieces[at];
            call(dest_row + piece.dest_at, source_row + piece.source_at, piece.count, pe);
        }
    }
    __syncthreads();
    rocshmem_quiet();
}

// The call, its element, who makes it together, and whether it is a put.
#define ROCSHMEM4PY_TRANSFERS(ROW)                   \
    ROW(putmem, char, thread, true)                  \
    ROW(putmem_wave, char, wave, true)               \
    ROW(putmem_wg, char, group, true)                \
    ROW(putmem_nbi, char, thread, true)              \
    ROW(putmem_nbi_wave, char, wave, true)           \
    ROW(putmem_nbi_wg, char, group, true)            \
    ROW(schar_put_nbi, signed char, thread, true)    \
    ROW(schar_put_nbi_wave, signed char, wave, true) \
    ROW(int_put_nbi, int, thread, true)              \
    ROW(int_put_nbi_wave, int, wave, true)           \
    ROW(getmem, char, thread, false)                 \
    ROW(getmem_wave, char, wave, false)              \
    ROW(getmem_wg, char, group, false)               \
    ROW(getmem_nbi, char, thread, false)             \
    ROW(getmem_nbi_wave, char, wave, false)          \
    ROW(getmem_nbi_wg, char, group, false)

#define ROW(name, T, scope, is_put)                                                             \
    __global__ void name(T *dest, const T *source, long row, const Piece *pieces, long count) { \
        const auto call = [](T *to, const T *from, std::size_t elements, int pe) {              \
            rocshmem_##name(to, from, elements, pe);                                            \
        };                                                                                      \
        exchange<Scope::scope, is_put>(dest, source, row, pieces, count, call);                 \
    }
ROCSHMEM4PY_TRANSFERS(ROW)
#undef ROW

__global__ void get_quiet_read(Word *seen, Word *dest, const Word *source, long count, int pe) {
    rocshmem_getmem_nbi_wg(dest, source, count * sizeof(Word), pe);
    __syncthreads();
    rocshmem_quiet();
    publish();
    snapshot(seen, dest, count);
}

// Leaves this PE's number, counted from 1, with each PE whose memory is mapped.
__global__ void store_through_pointers(int *cells, int *is_mapped) {
    const int me = rocshmem_my_pe();
    for (int pe = thread(); pe < rocshmem_n_pes(); pe += threads()) {
        int *theirs = static_cast<int *>(rocshmem_ptr(cells, pe));
        is_mapped[pe] = theirs != nullptr;
        if (theirs) theirs[me] = me + 1;
    }
    publish();
}

// Each workgroup puts its own slice, over and over.
__global__ void put_slices(char *dest, const char *source, long slice, long repeats, int pe,
                           rocshmem_ctx_t *handles, int *has_own_context) {
    GroupContext context(handles);
    if (thread() == 0) has_own_context[group()] = context.is_own;
    const long at = group() * slice;
    for (long repeat = 0; repeat < repeats; ++repeat) {
        rocshmem_ctx_putmem_nbi_wg(context.ctx, dest + at, source + at, slice, pe);
    }
    context.finish();
}

}  // namespace rocshmem4py::kernels
