// The runtime's own tests, without torch.
#include "collectives.h"
#include "fixtures.h"
#include "rules.h"

namespace aclsim {
namespace {

void test_footprints_against_every_byte() {
    std::mt19937 random(1);
    const auto draw = [&](std::set<uintptr_t> &bytes) {
        const int64_t element = 1 << random() % 3;
        const uintptr_t begin = 4096 + random() % 40;
        int64_t sizes[3], strides[3];
        for (int axis = 0; axis < 3; ++axis) sizes[axis] = 1 + random() % 4;
        for (int axis = 0; axis < 3; ++axis) strides[axis] = random() % 14;
        for (int64_t index = 0; index < sizes[0] * sizes[1] * sizes[2]; ++index) {
            const int64_t offset = index % sizes[0] * strides[0] +
                                   index / sizes[0] % sizes[1] * strides[1] +
                                   index / sizes[0] / sizes[1] * strides[2];
            for (int byte = 0; byte < element; ++byte)
                bytes.insert(begin + offset * element + byte);
        }
        const auto address = reinterpret_cast<void *>(begin);
        return Footprint({address, nullptr, element, 3, sizes, strides, ACLSIM_READ});
    };
    for (int trial = 0; trial < 5000; ++trial) {
        std::set<uintptr_t> left, right;
        const auto shared = draw(left).shared_byte(draw(right));
        const auto is_in_right = [&](uintptr_t byte) { return right.count(byte); };
        EXPECT(shared.has_value(), std::any_of(left.begin(), left.end(), is_in_right));
        if (shared) EXPECT(left.count(*shared) + right.count(*shared), 2);
    }
}

// The shadow's index must find what a comparison with every record would.
void test_the_shadow_against_every_record() {
    std::mt19937 random(2);
    const auto draw = [&](size_t slot) {
        int64_t sizes[2], strides[2] = {int64_t(8 + random() % 3 * 8), int64_t(1 + random() % 4)};
        for (int64_t &size : sizes) size = 1 + random() % 3;
        const auto address = reinterpret_cast<void *>(4096 + random() % 160);
        return Touch{{slot, "", "", nullptr, 0},
                     Footprint({address, nullptr, 1, 2, sizes, strides, ACLSIM_WRITE}),
                     true};
    };
    Clock first, second;
    first.set(1, 1);
    second.set(2, 1);
    for (int trial = 0; trial < 2000; ++trial) {
        Shadow shadow;
        const Touch late = draw(2);
        bool overlaps = false;
        for (int count = 0; count < 6; ++count) {
            const Touch early = draw(1);
            shadow.add(early, first);
            overlaps |= early.footprint.shared_byte(late.footprint).has_value();
        }
        EXPECT(shadow.add(late, second).has_value(), overlaps);
    }
}

void test_clocks_against_plain_vectors() {
    constexpr size_t slots = 200;
    std::mt19937 random(3);
    std::array<Clock, 5> clocks;
    std::array<std::array<uint64_t, slots>, 5> plain = {};
    for (uint64_t tick = 1; tick < 3000; ++tick) {
        const size_t one = random() % 5, other = random() % 5;
        if (random() % 8 > 0) {
            const size_t slot = random() % std::min(tick, slots);
            clocks[one].set(slot, plain[one][slot] = tick);
            continue;
        }
        clocks[one].join(clocks[other]);
        for (size_t slot = 0; slot < slots; ++slot) {
            plain[one][slot] = std::max(plain[one][slot], plain[other][slot]);
            for (size_t each = 0; each < 5; ++each) EXPECT(clocks[each][slot], plain[each][slot]);
        }
    }
}

// A write that follows others stands for them, but not for one that it does not follow.
void test_the_shadow_keeps_an_unordered_touch() {
    const auto write = [](size_t slot, uintptr_t address) {
        return Touch{{slot, "", "", nullptr, 0}, {reinterpret_cast<void *>(address), 4}, true};
    };
    Shadow shadow;
    Clock apart, chain;
    apart.set(1, 1);
    shadow.add(write(1, 4096), apart);
    for (size_t slot = 2; slot < 6; ++slot) {
        chain.set(slot, slot);
        EXPECT(shadow.add(write(slot, 8192), chain).has_value(), false);
    }
    EXPECT(shadow.add(write(5, 4096), chain).has_value(), true);
}

void test_bad_memory_calls() {
    void *block = nullptr;
    char host[32] = {};
    EXPECT(aclrtMalloc(&block, settings().memory + 1, 0), ACL_ERROR_RT_MEMORY_ALLOCATION);
    OK(aclrtMalloc(&block, 16, 0));
    const auto upload = [&](size_t size, int kind) {
        return aclrtMemcpy(block, 32, host, size, kind);
    };
    OK(upload(16, ACL_MEMCPY_HOST_TO_DEVICE));
    EXPECT(upload(17, ACL_MEMCPY_HOST_TO_DEVICE), ACL_ERROR_RT_PARAM_INVALID);
    EXPECT(upload(16, 99), ACL_ERROR_INVALID_PARAM);
    OK(aclrtFree(block));
    EXPECT(upload(16, ACL_MEMCPY_HOST_TO_DEVICE), ACL_ERROR_RT_PARAM_INVALID);
    EXPECT(aclrtFree(block), ACL_ERROR_RT_PARAM_INVALID);
}

// The rules that torch_npu checks for itself, so that the graph suite cannot reach them.
void test_capture_rules() {
    const TestStream first, second, side;
    void *graph = nullptr;
    EXPECT(aclmdlRICaptureBegin(nullptr, 0), ACL_ERROR_INVALID_PARAM);
    EXPECT(aclmdlRICaptureEnd(first, &graph), ACL_ERROR_RT_STREAM_NOT_CAPTURED);
    OK(aclmdlRICaptureBegin(first, 0));
    OK(aclmdlRICaptureGetInfo(first, nullptr, &graph));
    EXPECT(aclmdlRIExecuteAsync(graph, second), ACL_ERROR_RT_MODEL_CAPTURED);
    EXPECT(aclrtDestroyStream(first), ACL_ERROR_RT_STREAM_CAPTURED);
    EXPECT(aclmdlRICaptureTaskGrpEnd(first, &graph), ACL_ERROR_STREAM_TASK_GROUP_STATUS);
    EXPECT(make_wait(nullptr, first), ACL_ERROR_RT_STREAM_CAPTURE_IMPLICIT);
    OK(make_wait(side, first));
    EXPECT(aclmdlRICaptureEnd(side, &graph), ACL_ERROR_RT_STREAM_CAPTURE_UNMATCHED);
    OK(aclmdlRICaptureBegin(second, 0));
    EXPECT(make_wait(second, first), ACL_ERROR_STREAM_CAPTURE_CONFLICT);
    EXPECT(aclmdlRICaptureEnd(first, &graph), ACL_ERROR_RT_STREAM_CAPTURE_INVALIDATED);
    std::thread([&] {
        OK(aclrtSetDevice(0));
        EXPECT(aclmdlRICaptureEnd(second, &graph), ACL_ERROR_RT_STREAM_CAPTURE_WRONG_THREAD);
    }).join();
}

void test_streams_run_out_and_come_back() {
    const auto count = [] {
        std::vector<void *> streams;
        for (void *stream; aclrtCreateStream(&stream) == ACL_SUCCESS;) streams.push_back(stream);
        EXPECT(aclrtGetLastError(0), ACL_ERROR_RT_NO_STREAM_RESOURCE);
        for (void *stream : streams) OK(aclrtDestroyStream(stream));
        return streams.size();
    };
    EXPECT(count(), 1983);  // and the default stream
    EXPECT(count(), 1983);
}

void work_in_a_thread(int card) {
    constexpr int rounds = 60;
    OK(aclrtSetDevice(card));
    const TestStream stream, side;
    std::atomic<int> callbacks = 0;
    const auto count = [](void *total) { ++*static_cast<std::atomic<int> *>(total); };
    for (int round = 0; round < rounds; ++round) {
        const Counter counter;
        void *graph = nullptr;
        OK(aclmdlRICaptureBegin(stream, ACL_MODEL_RI_CAPTURE_MODE_THREAD_LOCAL));
        OK(make_wait(side, stream));
        OK(counter.increment(side));
        OK(aclrtLaunchHostFunc(side, count, &callbacks));
        OK(make_wait(stream, side));
        OK(aclmdlRICaptureEnd(stream, &graph));
        OK(aclmdlRIExecuteAsync(graph, stream));
        OK(counter.increment(stream));
        OK(aclmdlRIExecuteAsync(graph, stream));
        OK(aclmdlRIDestroy(graph));
        OK(aclrtSynchronizeStream(stream));
        EXPECT(counter.read(), 3);
    }
    EXPECT(callbacks, 2 * rounds);
}

void test_eight_threads() {
    std::vector<std::thread> threads;
    for (int number = 0; number < 8; ++number) threads.emplace_back(work_in_a_thread, number % 2);
    for (std::thread &thread : threads) thread.join();
}

void test_a_long_backlog_runs_in_order() {
    const TestStream first, second;
    const Counter counter;
    for (int round = 0; round < 3000; ++round) {
        OK(counter.increment(first));
        OK(make_wait(second, first));
        OK(counter.increment(second));
        OK(make_wait(first, second));
    }
    OK(aclrtSynchronizeStream(first));
    EXPECT(counter.read(), 6000);
}

}  // namespace
}  // namespace aclsim

int main() {
    using namespace aclsim;
    OK(aclInit(nullptr));
    OK(aclrtSetDevice(0));
    test_footprints_against_every_byte();
    test_the_shadow_against_every_record();
    test_clocks_against_plain_vectors();
    test_the_shadow_keeps_an_unordered_touch();
    test_bad_memory_calls();
    test_capture_rules();
    test_streams_run_out_and_come_back();
    test_eight_threads();
    test_a_long_backlog_runs_in_order();
    test_collectives();
    test_the_vendors_rules();
    OK(aclFinalize());
    std::puts("all passed");
}
