// The constants and structures of HCCL's interface. tests/test_abi.py holds them against the
// headers in the torch_npu wheel.
#pragma once

#include "runtime/base/entry.h"

namespace aclsim {

enum : int {
    HCCL_SUCCESS = 0,
    HCCL_E_PARA = 1,
    HCCL_E_PTR = 2,
    HCCL_E_NOT_SUPPORT = 5,
    HCCL_E_UNAVAIL = 7,
    HCCL_E_TIMEOUT = 9,
    HCCL_E_TCP_CONNECT = 11,
    HCCL_E_RUNTIME = 15,
    HCCL_E_REMOTE = 21,
    HCCL_E_RESERVED = 25,

    HCCL_REDUCE_SUM = 0,
    HCCL_REDUCE_PROD = 1,
    HCCL_REDUCE_MAX = 2,
    HCCL_REDUCE_MIN = 3,
    HCCL_REDUCE_RESERVED = 255,

    HCCL_DATA_TYPE_INT8 = 0,
    HCCL_DATA_TYPE_INT16 = 1,
    HCCL_DATA_TYPE_INT32 = 2,
    HCCL_DATA_TYPE_FP16 = 3,
    HCCL_DATA_TYPE_FP32 = 4,
    HCCL_DATA_TYPE_INT64 = 5,
    HCCL_DATA_TYPE_UINT64 = 6,
    HCCL_DATA_TYPE_UINT8 = 7,
    HCCL_DATA_TYPE_UINT16 = 8,
    HCCL_DATA_TYPE_UINT32 = 9,
    HCCL_DATA_TYPE_FP64 = 10,
    HCCL_DATA_TYPE_BFP16 = 11,
    HCCL_DATA_TYPE_HIF8 = 14,
    HCCL_DATA_TYPE_FP8E4M3 = 15,
    HCCL_DATA_TYPE_FP8E5M2 = 16,
    HCCL_DATA_TYPE_FP8E8M0 = 17,

    HCCL_SEND = 0,
    HCCL_RECV = 1,
    HCCL_COMM_CONFIG_RESERVED = 12,
    HCCL_COMM_DEFAULT_BUFFSIZE = 200,
    HCCL_ROOT_INFO_BYTES = 4108,
    COMM_NAME_MAX_LENGTH = 128,
};

struct HcclSendRecvItem {
    int sendRecvType;
    void *buf;
    uint64_t count;
    int dataType;
    uint32_t remoteRank;
};

// The start of HcclCommConfig. The rest tunes the algorithms and the network.
class CommConfigStart {
public:
    char reserved[24];
    uint32_t hcclBufferSize, hcclDeterministic;
    char hcclCommName[COMM_NAME_MAX_LENGTH];
};

// As `enter`, but an error of the runtime beneath has HCCL's code for those.
template <typename Body>
int enter_hccl(const char *call, Body &&body) {
    const int status = enter(call, body);
    return status < HCCL_E_RESERVED ? status : HCCL_E_RUNTIME;
}

}  // namespace aclsim
