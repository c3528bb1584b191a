// What monitors and profilers ask of a card.
#include "runtime/api/objects.h"
#include "runtime/base/entry.h"
#include "runtime/device/scheduler.h"
#include "runtime/job/usage.h"

namespace aclsim {
namespace {

struct aclrtMemUsageInfo {
    char name[32];
    uint64_t curMemSize, memPeakSize;
    size_t reserved[8];
};

struct aclrtUtilizationInfo {
    int32_t cubeUtilization, vectorUtilization, aicpuUtilization, memoryUtilization;
    void *utilizationExtend;
};

constexpr int32_t utilization_not_supported = -1;
constexpr int mspti_error_inner = 999;

}  // namespace

// CANN lists its own modules too, which are left out here.
ACL_API int aclrtGetMemUsageInfo(int32_t device, aclrtMemUsageInfo *modules, size_t room,
                                 size_t *count) {
    return enter(__func__, [&] {
        card_at(device);
        require(room > 0, ACL_ERROR_INVALID_PARAM, "inputNum is 0");
        const OwnUsage usage = used_by_process(Resource::application_memory, device);
        output(modules) = {"APP", usage.now, usage.peak, {}};
        output(count) = 1;
    });
}

ACL_API int aclrtGetDeviceUtilizationRate(int32_t device, aclrtUtilizationInfo *rates) {
    return enter(__func__, [&] {
        card_at(device);
        require(!output(rates).utilizationExtend, ACL_ERROR_INVALID_PARAM,
                "utilizationExtend is reserved, and must be null");
        say_once(
            "time is not modelled: a card's utilisation is 100 while this process has work "
            "queued on it, and otherwise 0");
        const int32_t rate = scheduler().all_work(device).empty() ? 0 : 100;
        *rates = {rate, rate, 0, utilization_not_supported, nullptr};
    });
}

// torch.profiler goes on without the card.
ACL_API int msptiSubscribe(void *, void *, void *) {
    say_once("profiling a card is not modelled, so the profile holds only the host's side");
    return mspti_error_inner;
}

}  // namespace aclsim
