// Start-up, and what the cards say of themselves.
#include <dlfcn.h>
#include <unistd.h>

#include <cstring>
#include <fstream>

#include "runtime/api/objects.h"
#include "runtime/base/settings.h"
#include "runtime/device/memory.h"

namespace aclsim {
namespace {

bool is_initialised = false;

// A preloaded hook finds the real function with RTLD_NEXT, which searches the global scope only.
// Python loads torch_npu locally, so something in CANN is assumed to make the library global.
void join_global_scope() {
    Dl_info self;
    if (dladdr(&is_initialised, &self))
        dlopen(self.dli_fname, RTLD_NOW | RTLD_NOLOAD | RTLD_GLOBAL);
}

// It is linked to torch_npu, which a C program does not have.
void load_watcher() {
    const char *path = std::getenv("ACL_SIM_WATCHER");
    if (!path || !*path || !dlopen("libtorch_npu.so", RTLD_LAZY | RTLD_NOLOAD)) return;
    if (dlopen(path, RTLD_NOW)) return;
    aclsimNote(ACLSIM_NOTE_NOT_MODELLED, "watching this torch_npu", nullptr, dlerror());
}

std::optional<int> configured_default_card(const char *path) {
    if (!path || !*path) return {};
    std::ifstream file(path);
    if (!file) fail(ACL_ERROR_RT_PARAM_INVALID, "cannot read ", path);
    const std::string json = text(file.rdbuf());
    const size_t digit = json.find_first_of("0123456789", json.find("\"default_device\""));
    if (digit == json.npos) return {};
    return std::stoi(json.substr(digit));
}

int64_t attribute(int which) {
    switch (which) {
        case ACL_DEV_ATTR_AICORE_CORE_NUM:
        case ACL_DEV_ATTR_CUBE_CORE_NUM: return settings().cube_cores;
        case ACL_DEV_ATTR_VECTOR_CORE_NUM: return settings().vector_cores;
        case ACL_DEV_ATTR_TOTAL_GLOBAL_MEM_SIZE: return settings().memory;
        case ACL_DEV_ATTR_L2_CACHE_SIZE: return settings().l2_bytes;
        default: fail(ACL_ERROR_RT_FEATURE_NOT_SUPPORT, "attribute ", which, " is not modelled");
    }
}

}  // namespace

Objects &objects() {
    static Objects &instance = *new Objects{std::vector<Card>(visible_cards().size()), {}};
    return instance;
}

Card &card_at(int device) {
    auto &cards = objects().cards;
    if (device < 0 || static_cast<size_t>(device) >= cards.size()) {
        fail(ACL_ERROR_RT_INVALID_DEVICEID, "there is no card ", device, ": ", cards.size(),
             " are simulated (see --cards)");
    }
    return cards[device];
}

void require_feature(bool is_present, const char *feature) {
    if (is_present) return;
    fail(ACL_ERROR_RT_FEATURE_NOT_SUPPORT, "an ", settings().soc, " with driver ",
         settings().driver, " has no ", feature);
}

ACL_API int aclInit(const char *configuration) {
    join_global_scope();
    load_watcher();
    return enter(__func__, [&] {
        require(!is_initialised, ACL_ERROR_REPEAT_INITIALIZE, "the runtime is already initialised");
        objects().default_card = configured_default_card(configuration);
        is_initialised = true;
    });
}

ACL_API int aclFinalize() {
    return enter(__func__, [&](Lock &lock) {
        // Work that was put off may hold findings.
        scheduler().try_to_reach(scheduler().all_work(), lock, HostCode::leave);
        is_initialised = false;
    });
}

ACL_API int aclsimSettle() {
    return enter(__func__, [&](Lock &lock) {
        scheduler().try_to_reach(scheduler().all_work(), lock, HostCode::run);
        Clock all;
        for (const auto &[handle, stream] : objects().streams) all.join(stream->queue->clock);
        scheduler().host_has_seen(all);
        for (size_t device = 0; device < objects().cards.size(); ++device) {
            scheduler().reset_card(device);
        }
        memory().forget_accesses();
        forget_reported_findings();
    });
}

ACL_API const char *aclrtGetSocName() { return settings().soc.c_str(); }

ACL_API int aclrtGetDeviceCount(uint32_t *count) {
    return enter(__func__, [&] { output(count) = objects().cards.size(); });
}

// The driver's count, which torch_npu reads so as not to fix the visible cards too soon.
ACL_API int drvGetDevNum(uint32_t *count) {
    return enter(__func__, [&] { output(count) = settings().installed_cards; });
}

ACL_API int aclrtGetDeviceInfo(uint32_t device, int which, int64_t *value) {
    return enter(__func__, [&] {
        card_at(device);
        output(value) = attribute(which);
    });
}

ACL_API int aclGetDeviceCapability(uint32_t device, int which, int64_t *value) {
    const int attribute = which == ACL_DEVICE_INFO_AI_CORE_NUM       ? ACL_DEV_ATTR_AICORE_CORE_NUM
                          : which == ACL_DEVICE_INFO_VECTOR_CORE_NUM ? ACL_DEV_ATTR_VECTOR_CORE_NUM
                          : which == ACL_DEVICE_INFO_L2_SIZE         ? ACL_DEV_ATTR_L2_CACHE_SIZE
                                                                     : which;
    return aclrtGetDeviceInfo(device, attribute, value);
}

ACL_API int aclrtDeviceGetUuid(int32_t device, char (*uuid)[16]) {
    return enter(__func__, [&] {
        card_at(device);
        std::memcpy(output(uuid), "acl-sim-card-00", sizeof *uuid);
        (*uuid)[15] = visible_cards()[device];
    });
}

ACL_API int aclrtGetLogicDevIdByUserDevId(int32_t device, int32_t *physical) {
    return enter(__func__, [&] {
        card_at(device);
        output(physical) = visible_cards()[device];
    });
}

// Despite its name it takes the program's own number for the card, as CANN's does.
ACL_API int aclrtGetPhyDevIdByLogicDevId(int32_t device, int32_t *place) {
    return enter(__func__, [&] {
        card_at(device);
        output(place) = place_of(device);
    });
}

ACL_API int aclrtDeviceGetBareTgid(int32_t *pid) {
    return enter(__func__, [&] { output(pid) = getpid(); });
}

ACL_API int aclrtDeviceCanAccessPeer(int32_t *can, int32_t device, int32_t peer) {
    return enter(__func__, [&] { output(can) = &card_at(device) != &card_at(peer); });
}

// All cards share one address space, so access is always on.
ACL_API int aclrtDeviceEnablePeerAccess(int32_t peer, uint32_t) {
    return enter(__func__, [&] { card_at(peer); });
}

}  // namespace aclsim
