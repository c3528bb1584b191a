// HCCL with a thread for each rank, so that ThreadSanitizer sees all of it.
#pragma once

#include "fixtures.h"

namespace aclsim {
namespace {

void work_as_a_rank(uint32_t rank, const char *root_info, std::atomic<bool> &first_has_read) {
    constexpr size_t count = 300'001;  // more than a ring holds, and not a multiple of anything
    OK(aclrtSetDevice(rank));
    const TestStream stream;
    void *communicator = nullptr, *buffer = nullptr;
    OK(HcclCommInitRootInfo(2, root_info, rank, &communicator));
    std::vector<int32_t> values(count);
    const size_t bytes = count * sizeof values[0];
    for (size_t index = 0; index < count; ++index) values[index] = index + 7 * rank;
    OK(aclrtMalloc(&buffer, bytes, 0));
    OK(aclrtMemcpy(buffer, bytes, values.data(), bytes, ACL_MEMCPY_DEFAULT));
    const auto all_reduce = [&](int type, int reduction) {
        return HcclAllReduce(buffer, buffer, count, type, reduction, communicator, stream);
    };
    EXPECT(all_reduce(HCCL_DATA_TYPE_FP64, HCCL_REDUCE_SUM), HCCL_E_NOT_SUPPORT);
    EXPECT(all_reduce(HCCL_DATA_TYPE_BFP16, HCCL_REDUCE_PROD), HCCL_E_NOT_SUPPORT);
    OK(all_reduce(HCCL_DATA_TYPE_INT32, HCCL_REDUCE_SUM));
    OK(all_reduce(HCCL_DATA_TYPE_INT32, HCCL_REDUCE_SUM));
    // Rank 1 waits for nothing in the runtime, so only its peer's need can run its half.
    while (rank == 1 && !first_has_read) std::this_thread::yield();
    OK(aclrtSynchronizeStream(stream));
    first_has_read = true;
    OK(aclrtMemcpy(values.data(), bytes, buffer, bytes, ACL_MEMCPY_DEFAULT));
    for (size_t index = 0; index < count; ++index) EXPECT(values[index], 4 * index + 14);
    OK(HcclCommDestroy(communicator));
    OK(aclrtFree(buffer));
}

void test_half_precision_round_trips_and_rounds_to_even() {
    for (uint32_t bits = 0; bits < 0x7c00; ++bits) {
        const float value = float(bits_as<Float16>(uint16_t(bits)));
        const float next = float(bits_as<Float16>(uint16_t(bits + 1)));
        EXPECT(Float16(value).bits, bits);
        EXPECT(Float16(-value).bits, bits | 0x8000);
        EXPECT(Float16(std::isinf(next) ? 65520 : (value + next) / 2).bits, bits + bits % 2);
    }
    EXPECT(float(bits_as<Float16>(uint16_t(0x3e00))) == 1.5f, true);
}

void test_collectives() {
    test_half_precision_round_trips_and_rounds_to_even();
    char root_info[HCCL_ROOT_INFO_BYTES];
    std::atomic<bool> first_has_read = false;
    OK(HcclGetRootInfo(root_info));
    std::thread peer(work_as_a_rank, 1, root_info, std::ref(first_has_read));
    work_as_a_rank(0, root_info, first_has_read);
    peer.join();
}

}  // namespace
}  // namespace aclsim
