// The part of DCMI, the driver's management interface, that the simulated node answers.
#pragma once

#include <cstdint>

#define DCMI_API extern "C" __attribute__((visibility("default")))

namespace aclsim {

enum : int {
    DCMI_OK = 0,
    DCMI_ERR_CODE_INVALID_PARAMETER = -8001,
    DCMI_ERR_CODE_INVALID_DEVICE_ID = -8007,
    DCMI_ERR_CODE_NOT_REDAY = -8012,  // the vendor's spelling
    DCMI_ERR_CODE_NOT_SUPPORT = -8255,
    VDIE = 1,
    DDIE = 2,
    DCMI_DEVICE_TYPE_DDR = 0,
    DCMI_DEVICE_TYPE_HBM = 2,
    DCMI_FREQ_AICORE_CURRENT_ = 7,
    DCMI_FREQ_AICORE_MAX = 9,
    DCMI_MAIN_CMD_LP = 8,
    DCMI_MAIN_CMD_HCCS = 16,
    DCMI_LP_SUB_CMD_AICORE_FREQREDUC_CAUSE = 9,
    DCMI_HCCS_CMD_GET_STATUS = 0,
    DCMI_HCCS_CMD_GET_LANE_INFO = 1,
    DCMI_HCCS_CMD_GET_STATISTIC_INFO = 3,
    DCMI_COMPAT_OK = 1,
    DCMI_COMPAT_NOK = 2,
};

struct dcmi_chip_info {
    char chip_type[32];
    char chip_name[32];
    char chip_ver[32];
    uint32_t aicore_cnt;
};

struct dcmi_chip_info_v2 {
    char chip_type[32];
    char chip_name[32];
    char chip_ver[32];
    uint32_t aicore_cnt;
    char npu_name[32];
};

struct dcmi_die_id {
    uint32_t soc_die[5];
};

struct dcmi_pcie_info_all {
    uint32_t venderid;
    uint32_t subvenderid;
    uint32_t deviceid;
    uint32_t subdeviceid;
    int32_t domain;
    uint32_t bdf_busid;
    uint32_t bdf_deviceid;
    uint32_t bdf_funcid;
    uint8_t reserve[32];
};

struct dcmi_ecc_info {
    int32_t enable_flag;
    uint32_t single_bit_error_cnt;
    uint32_t double_bit_error_cnt;
    uint32_t total_single_bit_error_cnt;
    uint32_t total_double_bit_error_cnt;
    uint32_t single_bit_isolated_pages_cnt;
    uint32_t double_bit_isolated_pages_cnt;
};

struct dcmi_proc_mem_info {
    int32_t proc_id;
    uint64_t proc_mem_usage;
};

struct dcmi_hccs_statues {
    uint32_t pcs_status;
    uint32_t hdlc_status;
    uint8_t reserve[4];
};

struct dcmi_hccs_lane_info {
    uint32_t hccs_port_pcs_bitmap;
    uint32_t pcs_lane_bitmap[16];
    uint32_t reserve[16];
};

struct dcmi_hccs_statistic_info {
    uint32_t tx_cnt[16];
    uint32_t rx_cnt[16];
    uint32_t crc_err_cnt[16];
    uint32_t retry_cnt[16];
    uint32_t reserved_field_cnt[64];
};

}  // namespace aclsim
