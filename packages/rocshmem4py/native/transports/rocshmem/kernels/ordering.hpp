// Data before its flag, waits, and atomics.
#pragma once

#include "threads.hpp"

namespace rocshmem4py::kernels {

// In the order of HANDOVERS in the cases.
enum class Handover { fence_p, fence_add, quiet_p, signal_wg, signal_wave, signal_thread };

// Sends the words, and raises the flag from lap - 1 to lap.
__device__ inline void hand_over(Handover how, Word *dest, const Word *source, long count,
                                 Word *flag, long lap, int pe) {
    const std::size_t bytes = count * sizeof(Word);
    long *signed_flag = reinterpret_cast<long *>(flag);
    switch (how) {
        case Handover::fence_p:
        case Handover::quiet_p:
            rocshmem_putmem_nbi_wg(dest, source, bytes, pe);
            __syncthreads();
            how == Handover::fence_p ? rocshmem_fence() : rocshmem_quiet();
            __syncthreads();
            if (thread() == 0) rocshmem_long_p(signed_flag, lap, pe);
            break;
        case Handover::fence_add:
            if (wave() != 0) break;
            rocshmem_putmem_nbi_wave(dest, source, bytes, pe);
            rocshmem_fence();
            if (leads_wave()) rocshmem_long_atomic_add(signed_flag, 1, pe);
            break;
        case Handover::signal_wg:
            rocshmem_putmem_signal_wg(dest, source, bytes, flag, lap, ROCSHMEM_SIGNAL_SET, pe);
            break;
        case Handover::signal_wave:
            if (wave() != 0) break;
            rocshmem_putmem_signal_wave(dest, source, bytes, flag, 1, ROCSHMEM_SIGNAL_ADD, pe);
            break;
        case Handover::signal_thread:
            if (thread() != 0) break;
            rocshmem_ulong_put_signal(dest, source, count, flag, lap, ROCSHMEM_SIGNAL_SET, pe);
            break;
    }
}

// No two words of a run are alike, so stale data cannot pass.
__device__ inline Word word_of(long lap, int sender, int receiver, long at) {
    return Word(lap) << 48 | Word(sender) << 34 | Word(receiver) << 20 | Word(at);
}

// One workgroup. A sender completes nothing until its receiver has looked, so only the call under
// test can have brought the data. `stale` counts the wrong words from each PE.
__global__ void data_then_flag(Handover how, Word *inboxes, Word *source, long count, Word *flags,
                               int *receipts, int *stale, long laps) {
    const int me = rocshmem_my_pe();
    const int pes = rocshmem_n_pes();
    for (long lap = 1; lap <= laps; ++lap) {
        for (int shift = 0; shift < pes; ++shift) {
            const int to = (me + shift) % pes;
            const int from = (me + pes - shift) % pes;
            for (long at = thread(); at < count; at += threads())
                source[at] = word_of(lap, me, to, at);
            publish();
            hand_over(how, inboxes + me * count, source, count, flags + me, lap, to);
            __syncthreads();
            if (thread() == 0) rocshmem_uint64_wait_until(flags + from, ROCSHMEM_CMP_GE, lap);
            publish();
            const volatile Word *inbox = inboxes + from * count;
            for (long at = thread(); at < count; at += threads()) {
                if (inbox[at] != word_of(lap, from, me, at)) atomicAdd(stale + from, 1);
            }
            __syncthreads();
            if (thread() == 0) {
                rocshmem_int_p(receipts + me, lap, from);
                rocshmem_int_wait_until(receipts + to, ROCSHMEM_CMP_GE, lap);
            }
            __syncthreads();
            rocshmem_quiet();
            __syncthreads();
        }
    }
}

// Two workgroups. The first asks its left neighbour for `answer`, and waits. The second answers.
__global__ void wait_for_answer(long *word, Word *request, long *seen, bool is_int, int comparison,
                                long operand, long answer) {
    if (thread() != 0) return;
    const int me = rocshmem_my_pe();
    const int pes = rocshmem_n_pes();
    if (group() == 1) {
        rocshmem_ulong_wait_until(request, ROCSHMEM_CMP_EQ, 1);
        rocshmem_long_p(word, answer, (me + 1) % pes);
    } else {
        rocshmem_long_p(reinterpret_cast<long *>(request), 1, (me + pes - 1) % pes);
        if (is_int) {
            rocshmem_int_wait_until(reinterpret_cast<int *>(word), comparison, operand);
        } else {
            rocshmem_uint64_wait_until(reinterpret_cast<Word *>(word), comparison, operand);
        }
        *seen = *static_cast<volatile long *>(word);
    }
    rocshmem_quiet();
}

__global__ void add_everywhere(long *counter, long step, long laps) {
    for (long lap = 0; lap < laps; ++lap) {
        for (int pe = 0; pe < rocshmem_n_pes(); ++pe) rocshmem_long_atomic_add(counter, step, pe);
    }
    rocshmem_quiet();
}

__global__ void draw_tickets(long *counter, long *tickets, int pe) {
    tickets[group() * threads() + thread()] = rocshmem_long_atomic_fetch_add(counter, 1, pe);
}

}  // namespace rocshmem4py::kernels
