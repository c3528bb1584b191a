// Rules taken from the source of CANN's runtime. docs/acl-sim-model.md gives the place of each.
#pragma once

#include "fixtures.h"

namespace aclsim {
namespace {

struct Pinned {
    Pinned() { OK(aclrtMallocHost(&address, sizeof(int))); }
    ~Pinned() { OK(aclrtFreeHost(address)); }
    void *address = nullptr;
};

int copy_int(void *to, const void *from, int kind, void *stream) {
    return aclrtMemcpyAsync(to, sizeof(int), from, sizeof(int), kind, stream);
}

void finish_capture(void *stream) {
    void *graph = nullptr;
    OK(aclmdlRICaptureEnd(stream, &graph));
    OK(aclmdlRIDestroy(graph));
}

// Until its end, nothing shows that a capture is lost.
void expect_invalidated(void *stream) {
    void *graph = nullptr;
    int status = 0;
    OK(aclmdlRICaptureGetInfo(stream, &status, nullptr));
    EXPECT(status, ACL_MODEL_RI_CAPTURE_STATUS_ACTIVE);
    EXPECT(aclmdlRICaptureEnd(stream, &graph), ACL_ERROR_RT_STREAM_CAPTURE_INVALIDATED);
}

void test_a_task_group_counts_kernels() {
    const TestStream stream;
    const Counter counter;
    void *graph = nullptr, *group = nullptr;
    OK(aclmdlRICaptureBegin(stream, 0));
    OK(aclmdlRICaptureTaskGrpBegin(stream));
    OK(counter.increment(stream, 2));
    OK(aclmdlRICaptureTaskGrpEnd(stream, &group));
    OK(aclmdlRICaptureEnd(stream, &graph));

    OK(aclmdlRICaptureTaskUpdateBegin(stream, group));
    EXPECT(counter.increment(stream, 3), ACL_ERROR_RT_INTERNAL_ERROR);
    EXPECT(aclrtMemsetAsync(counter.address, 4, 0, 4, stream), ACL_ERROR_RT_TASK_TYPE_NOT_SUPPORT);
    EXPECT(aclmdlRIExecuteAsync(graph, stream), ACL_ERROR_RT_TASK_TYPE_NOT_SUPPORT);
    OK(counter.increment(stream));
    EXPECT(aclmdlRICaptureTaskUpdateEnd(stream), ACL_ERROR_RT_INTERNAL_ERROR);

    OK(aclmdlRICaptureTaskUpdateBegin(stream, group));
    OK(counter.increment(stream));
    OK(counter.increment(stream));
    OK(aclmdlRICaptureTaskUpdateEnd(stream));
    OK(aclmdlRIExecuteAsync(graph, stream));
    OK(aclrtSynchronizeStream(stream));
    EXPECT(counter.read(), 2);
    OK(aclmdlRIDestroy(graph));
}

void test_a_task_group_holds_only_its_own_kernels() {
    const TestStream stream, side;
    const Counter counter, other;
    void *group = nullptr;
    OK(aclmdlRICaptureBegin(stream, 0));
    OK(make_wait(side, stream));
    OK(aclmdlRICaptureTaskGrpBegin(stream));
    EXPECT(copy_int(counter.address, other.address, ACL_MEMCPY_DEFAULT, stream), 507009);
    EXPECT(counter.increment(side), ACL_ERROR_STREAM_TASK_GROUP_INTR);
    EXPECT(aclmdlRICaptureTaskGrpEnd(stream, &group), ACL_ERROR_STREAM_TASK_GROUP_INTR);
    OK(make_wait(stream, side));
    expect_invalidated(stream);
}

void test_an_open_task_group_keeps_other_streams_out() {
    const TestStream stream, side, late;
    const TestEvent fork;
    OK(aclmdlRICaptureBegin(stream, 0));
    OK(aclrtRecordEvent(fork, stream));
    OK(aclrtStreamWaitEvent(side, fork));
    OK(aclmdlRICaptureTaskGrpBegin(stream));
    EXPECT(aclmdlRICaptureTaskGrpBegin(side), ACL_ERROR_STREAM_TASK_GROUP_INTR);
    EXPECT(aclrtStreamWaitEvent(late, fork), ACL_ERROR_RT_INTERNAL_ERROR);
    expect_invalidated(stream);
    // The stream remembers the group that was never ended.
    OK(aclmdlRICaptureBegin(stream, 0));
    EXPECT(aclmdlRICaptureTaskGrpBegin(stream), ACL_ERROR_STREAM_TASK_GROUP_STATUS);
    finish_capture(stream);
}

void test_an_event_stays_captured_until_the_capture_ends() {
    const TestStream stream, outside;
    const TestEvent event;
    int status = 0;
    OK(aclmdlRICaptureBegin(stream, 0));
    OK(aclrtRecordEvent(event, stream));
    OK(aclrtRecordEvent(event, outside));
    EXPECT(aclrtQueryEventStatus(event, &status), ACL_ERROR_RT_EVENT_CAPTURED);
    finish_capture(stream);
    OK(aclrtSynchronizeEvent(event));
}

void test_a_side_stream_ends_in_a_record_that_is_waited_for() {
    const TestStream stream, side;
    void *graph = nullptr, *event = nullptr;
    OK(aclrtCreateEventExWithFlag(&event, ACL_EVENT_SYNC));
    OK(aclmdlRICaptureBegin(stream, 0));
    OK(make_wait(side, stream));
    OK(make_wait(stream, side));
    OK(aclrtRecordEvent(event, side));
    EXPECT(aclmdlRICaptureEnd(stream, &graph), ACL_ERROR_RT_STREAM_UNJOINED);
    OK(aclrtDestroyEvent(event));
}

void test_only_older_drivers_take_queues_at_capture() {
    const TestStream stream;
    std::vector<void *> graphs;
    while (graphs.size() < 2100 && aclmdlRICaptureBegin(stream, 0) == ACL_SUCCESS) {
        OK(aclmdlRICaptureEnd(stream, &graphs.emplace_back()));
    }
    EXPECT(graphs.size(), settings().features.software_queues ? 2100 : 1982);
    for (void *graph : graphs) OK(aclmdlRIDestroy(graph));
}

void test_kinds_of_event() {
    const TestStream stream;
    void *extended = nullptr, *timing_only = nullptr, *plain = nullptr, *refused = nullptr;
    int status = 0;
    OK(aclrtCreateEventExWithFlag(&extended, ACL_EVENT_SYNC));
    OK(aclrtCreateEventExWithFlag(&timing_only, ACL_EVENT_TIME_LINE));
    OK(aclrtCreateEvent(&plain));
    EXPECT(aclrtCreateEventExWithFlag(&refused, ACL_EVENT_EXTERNAL), ACL_ERROR_RT_PARAM_INVALID);
    EXPECT(aclrtResetEvent(extended, stream), 207000);
    EXPECT(aclrtQueryEventWaitStatus(extended, &status), 207000);
    EXPECT(aclrtStreamWaitEvent(stream, timing_only), 207000);
    EXPECT(aclrtSynchronizeEventWithTimeout(extended, 0), ACL_ERROR_RT_PARAM_INVALID);
    EXPECT(aclrtStreamWaitEvent(stream, plain), ACL_ERROR_RT_PARAM_INVALID);
    OK(aclrtQueryEventStatus(plain, &status));
    EXPECT(status, ACL_EVENT_RECORDED_STATUS_NOT_READY);
    OK(aclrtResetEvent(plain, stream));
    OK(aclrtQueryEventWaitStatus(plain, &status));
    OK(aclmdlRICaptureBegin(stream, 0));
    EXPECT(aclrtRecordEvent(plain, stream), 207000);
    EXPECT(aclrtStreamWaitEvent(stream, plain), 207000);
    finish_capture(stream);
    for (void *event : {extended, timing_only, plain}) OK(aclrtDestroyEvent(event));
}

void test_directions_of_copies() {
    const TestStream stream, other;
    const Counter counter;
    const Pinned pinned, second;
    int pageable = 7;
    OK(aclrtMemcpy(counter.address, 4, &pageable, 4, ACL_MEMCPY_DEVICE_TO_HOST));
    EXPECT(counter.read(), 7);
    EXPECT(copy_int(pinned.address, second.address, ACL_MEMCPY_HOST_TO_HOST, stream), 207000);
    EXPECT(copy_int(counter.address, &pageable, ACL_MEMCPY_DEVICE_TO_HOST, stream), 107000);
    OK(copy_int(pinned.address, counter.address, ACL_MEMCPY_HOST_TO_DEVICE, stream));
    OK(aclrtSynchronizeStream(stream));
    EXPECT(*static_cast<int *>(pinned.address), 7);
    OK(aclmdlRICaptureBegin(stream, 0));
    EXPECT(copy_int(counter.address, &pageable, ACL_MEMCPY_HOST_TO_DEVICE, stream), 107000);
    EXPECT(copy_int(counter.address, &pageable, ACL_MEMCPY_HOST_TO_DEVICE, other), 107041);
    finish_capture(stream);
}

void test_the_two_kinds_of_callback_do_not_mix() {
    const TestStream first, second;
    const auto nothing = [](void *) {};
    OK(aclrtLaunchHostFunc(first, nothing, nullptr));
    EXPECT(aclrtSubscribeReport(1, first), ACL_ERROR_RT_STREAM_SUBSCRIBE);
    OK(aclrtSubscribeReport(1, second));
    EXPECT(aclrtLaunchHostFunc(second, nothing, nullptr), ACL_ERROR_RT_STREAM_SUBSCRIBE);
}

void test_a_full_stream_blocks_the_host() {
    const TestStream stream, side;
    const Counter counter;
    void *gate = nullptr;
    OK(aclrtCreateEventWithFlag(&gate, ACL_EVENT_EXTERNAL));
    OK(aclrtStreamWaitEvent(stream, gate));
    std::atomic<int> launched = 0;
    std::thread launcher([&] {
        OK(aclrtSetDevice(0));
        for (; launched < 2100; ++launched) OK(counter.increment(stream));
    });
    while (launched < 2047) std::this_thread::yield();
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    EXPECT(launched, 2047);
    OK(aclrtRecordEvent(gate, side));
    launcher.join();
    OK(aclrtSynchronizeStream(stream));
    EXPECT(counter.read(), 2100);
    OK(aclrtDestroyEvent(gate));
}

void test_work_needs_its_own_context() {
    const TestStream stream;
    const Counter counter;
    void *graph = nullptr;
    OK(aclmdlRICaptureBegin(stream, 0));
    OK(aclmdlRICaptureEnd(stream, &graph));
    OK(aclrtSetDevice(1));
    EXPECT(counter.increment(stream), ACL_ERROR_RT_STREAM_CONTEXT);
    EXPECT(aclmdlRIExecuteAsync(graph, stream), ACL_ERROR_RT_MODEL_CONTEXT);
    void *second = nullptr, *primary = nullptr;
    OK(aclrtCreateContext(&second, 0));
    EXPECT(counter.increment(stream), ACL_ERROR_RT_STREAM_CONTEXT);
    EXPECT(aclrtDestroyStream(stream), ACL_ERROR_RT_STREAM_CONTEXT);
    OK(aclrtSynchronizeStream(stream));
    OK(aclrtDestroyContext(second));
    EXPECT(aclrtSynchronizeStream(stream), ACL_ERROR_RT_CONTEXT_NULL);
    OK(aclrtSetDevice(0));
    OK(aclrtGetCurrentContext(&primary));
    EXPECT(aclrtDestroyContext(primary), ACL_ERROR_RT_CONTEXT_NULL);
    OK(aclmdlRIDestroy(graph));
}

void test_a_card_ends_after_as_many_resets_as_it_was_set() {
    while (aclrtResetDevice(1) == ACL_SUCCESS) {
    }
    EXPECT(aclrtGetLastError(0), ACL_ERROR_RT_CONTEXT_RELEASE_ERROR);
    void *stream = nullptr;
    OK(aclrtSetDevice(1));
    OK(aclrtSetDevice(1));
    OK(aclrtCreateStream(&stream));
    OK(aclrtResetDevice(1));
    OK(aclrtSynchronizeStream(stream));
    OK(aclrtResetDevice(1));
    EXPECT(aclrtSynchronizeDevice(), ACL_ERROR_RT_CONTEXT_NULL);
    OK(aclrtSetDevice(1));
    EXPECT(aclrtSynchronizeStream(stream), ACL_ERROR_RT_INVALID_HANDLE);
    OK(aclrtSetDevice(0));
}

void test_a_failure_stops_the_card_only_if_asked() {
    const TestStream stream, other;
    const Counter counter;
    const auto launch_failing = [&] {
        const auto run = [](void *, void *const *) { return "on purpose"; };
        const aclsimKernel kernel{"failing", nullptr, nullptr, 0, run, nullptr, nullptr, 0, 1, 0};
        OK(aclsimLaunch(&kernel, stream));
    };
    launch_failing();
    EXPECT(aclrtSynchronizeStream(stream), ACL_ERROR_RT_VECTOR_CORE_EXCEPTION);
    OK(counter.increment(stream));
    OK(aclrtSynchronizeStream(stream));

    OK(aclrtSetStreamFailureMode(stream, ACL_STOP_ON_FAILURE));
    EXPECT(aclrtSetStreamFailureMode(stream, ACL_CONTINUE_ON_FAILURE), 207000);
    launch_failing();
    EXPECT(aclrtSynchronizeStream(stream), ACL_ERROR_RT_VECTOR_CORE_EXCEPTION);
    EXPECT(counter.increment(other), ACL_ERROR_RT_VECTOR_CORE_EXCEPTION);
    EXPECT(aclrtSynchronizeDevice(), ACL_ERROR_RT_VECTOR_CORE_EXCEPTION);
    OK(aclsimSettle());
    EXPECT(counter.read(), 1);
}

void test_the_vendors_rules() {
    test_a_task_group_counts_kernels();
    test_a_task_group_holds_only_its_own_kernels();
    test_a_side_stream_ends_in_a_record_that_is_waited_for();
    test_only_older_drivers_take_queues_at_capture();
    test_an_open_task_group_keeps_other_streams_out();
    test_an_event_stays_captured_until_the_capture_ends();
    test_kinds_of_event();
    test_directions_of_copies();
    test_the_two_kinds_of_callback_do_not_mix();
    test_a_full_stream_blocks_the_host();
    test_work_needs_its_own_context();
    test_a_card_ends_after_as_many_resets_as_it_was_set();
    test_a_failure_stops_the_card_only_if_asked();
}

}  // namespace
}  // namespace aclsim
