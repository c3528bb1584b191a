// Versions, and options that can be set and read back but that do not change how the host computes.
#include <cstdio>
#include <cstring>

#include "runtime/api/objects.h"
#include "runtime/base/settings.h"

namespace aclsim {
namespace {

const char *version_of(bool is_driver) {
    return (is_driver ? settings().driver : settings().cann_version).c_str();
}

std::map<int, std::string> &compile_options() {
    static auto &options = *new std::map<int, std::string>{{ACL_OP_JIT_COMPILE, "disable"}};
    return options;
}

std::map<int, int64_t> &system_options() {
    static auto &options = *new std::map<int, int64_t>;
    return options;
}

thread_local void *stream_with_limits = nullptr;

uint32_t cores_of_type(int type) {
    require(type == ACL_RT_DEV_RES_CUBE_CORE || type == ACL_RT_DEV_RES_VECTOR_CORE,
            ACL_ERROR_RT_PARAM_INVALID, "the kind of core is unknown");
    return type == ACL_RT_DEV_RES_CUBE_CORE ? settings().cube_cores : settings().vector_cores;
}

void limit_cores(std::map<int, uint32_t> &limits, int type, uint32_t cores) {
    require(cores <= cores_of_type(type), ACL_ERROR_RT_PARAM_INVALID, "the card has fewer cores");
    limits[type] = cores;
}

uint32_t card_cores(int device, int type) {
    const auto &limits = card_at(device).core_limits;
    return limits.count(type) ? limits.at(type) : cores_of_type(type);
}

uint32_t stream_cores(void *handle, int type) {
    const auto stream = stream_at(handle);
    const auto &limits = stream->core_limits;
    return limits.count(type) ? limits.at(type) : card_cores(stream->device(), type);
}

}  // namespace

ACL_API int aclsysGetVersionStr(char *package, char *version) {
    return enter(__func__, [&] {
        const bool is_driver = package && std::strcmp(package, "driver") == 0;
        std::strcpy(&output(version), version_of(is_driver));
    });
}

ACL_API int aclsysGetCANNVersion(int package, aclCANNPackageVersion *version) {
    return enter(__func__, [&] {
        output(version) = {};
        std::strcpy(version->version, version_of(package == ACL_PKG_NAME_DRIVER));
        auto &parts = version->parts;
        std::sscanf(version->version, "%9[0-9].%9[0-9].%9[0-9]", parts[0], parts[1], parts[2]);
    });
}

ACL_API int aclGetCannAttribute(int attribute, int32_t *value) {
    return enter(__func__, [&] {
        require(attribute >= ACL_CANN_ATTR_INF_NAN && attribute <= ACL_CANN_ATTR_JIT_COMPILE,
                ACL_ERROR_RT_PARAM_INVALID, "the attribute is unknown");
        const Features &features = settings().features;
        output(value) = (attribute == ACL_CANN_ATTR_INF_NAN && features.inf_nan) ||
                        (attribute == ACL_CANN_ATTR_BF16 && features.bfloat16);
    });
}

ACL_API int aclSetCompileopt(int option, const char *value) {
    return enter(__func__, [&] {
        require(value, ACL_ERROR_RT_PARAM_INVALID, "the value is null");
        compile_options()[option] = value;
    });
}

ACL_API size_t aclGetCompileoptSize(int option) {
    const Lock lock(runtime_mutex());
    return compile_options()[option].size() + 1;
}

ACL_API int aclGetCompileopt(int option, char *value, size_t length) {
    return enter(__func__, [&] {
        const std::string &stored = compile_options()[option];
        require(length > stored.size(), ACL_ERROR_RT_PARAM_INVALID, "the buffer is too short");
        std::strcpy(&output(value), stored.c_str());
    });
}

ACL_API int aclrtSetSysParamOpt(int option, int64_t value) {
    return enter(__func__, [&] { system_options()[option] = value; });
}

ACL_API int aclrtGetSysParamOpt(int option, int64_t *value) {
    return enter(__func__, [&] { output(value) = system_options()[option]; });
}

ACL_API int aclrtCtxSetSysParamOpt(int option, int64_t value) {
    return aclrtSetSysParamOpt(option, value);
}

ACL_API int aclrtCtxGetSysParamOpt(int option, int64_t *value) {
    return aclrtGetSysParamOpt(option, value);
}

// The older chips can only saturate. There the mode is accepted, but overflow still gives infinity.
ACL_API int aclrtSetDeviceSatMode(int mode) {
    const bool is_accepted = mode == ACL_RT_OVERFLOW_MODE_INFNAN || !settings().features.inf_nan;
    return is_accepted ? ACL_SUCCESS : aclsimNotModelled("saturating arithmetic");
}

// Simulated time has no meaning, so no kernel or wait ever exceeds these.
ACL_API int aclrtSetOpExecuteTimeOut(uint32_t) { return ACL_SUCCESS; }

ACL_API int aclrtSetOpWaitTimeout(uint32_t) { return ACL_SUCCESS; }

ACL_API int aclrtSetOpExecuteTimeOutV2(uint64_t timeout, uint64_t *actual) {
    return enter(__func__, [&] { output(actual) = timeout; });
}

ACL_API int aclrtGetDeviceResLimit(int32_t device, int type, uint32_t *cores) {
    return enter(__func__, [&] { output(cores) = card_cores(device, type); });
}

ACL_API int aclrtSetDeviceResLimit(int32_t device, int type, uint32_t cores) {
    return enter(__func__, [&] { limit_cores(card_at(device).core_limits, type, cores); });
}

ACL_API int aclrtResetDeviceResLimit(int32_t device) {
    return enter(__func__, [&] { card_at(device).core_limits.clear(); });
}

ACL_API int aclrtGetStreamResLimit(void *stream, int type, uint32_t *cores) {
    return enter(__func__, [&] { output(cores) = stream_cores(stream, type); });
}

ACL_API int aclrtSetStreamResLimit(void *stream, int type, uint32_t cores) {
    return enter(__func__, [&] { limit_cores(stream_at(stream)->core_limits, type, cores); });
}

ACL_API int aclrtResetStreamResLimit(void *stream) {
    return enter(__func__, [&] { stream_at(stream)->core_limits.clear(); });
}

ACL_API int aclrtUseStreamResInCurrentThread(void *stream) {
    return enter(__func__, [&] {
        stream_at(stream);
        stream_with_limits = stream;
    });
}

ACL_API int aclrtUnuseStreamResInCurrentThread(void *stream) {
    if (stream_with_limits == stream) stream_with_limits = nullptr;
    return ACL_SUCCESS;
}

ACL_API int aclrtGetResInCurrentThread(int type, uint32_t *cores) {
    return enter(__func__, [&] { output(cores) = stream_cores(stream_with_limits, type); });
}

}  // namespace aclsim
