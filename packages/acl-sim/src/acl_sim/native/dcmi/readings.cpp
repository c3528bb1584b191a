#include "dcmi/readings.h"

#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace aclsim {
namespace {

constexpr unsigned alarm_code = 0x80E01801, major_alarm = 2;
constexpr unsigned idle_megahertz = 800;
constexpr uint64_t slowed_by_idling = 1 << 0, slowed_by_heat = 1 << 2;
constexpr int most_processes = 32;

template <typename Value>
int answer(Value *place, const Value &value) {
    if (!place) return DCMI_ERR_CODE_INVALID_PARAMETER;
    *place = value;
    return DCMI_OK;
}

template <typename Value>
int answer_in_buffer(void *buffer, unsigned *size, const Value &value) {
    if (!buffer || !size || *size < sizeof value) return DCMI_ERR_CODE_INVALID_PARAMETER;
    std::memcpy(buffer, &value, sizeof value);
    *size = sizeof value;
    return DCMI_OK;
}

bool is_busy(const Card &card) { return !card.processes().empty(); }

// The driver leaves out the variant that the runtime adds to the names of the newer chips.
std::string driver_name_of_chip() {
    const std::string name = setting("CHIP_NAME").substr(std::strlen("Ascend"));
    if (is_family("910_93")) return "Ascend910";
    if (is_family("950")) return "Ascend" + name.substr(0, name.find('_'));
    return name;
}

template <typename Info>
Info described_chip() {
    Info info{};
    std::strcpy(info.chip_type, "Ascend");
    driver_name_of_chip().copy(info.chip_name, sizeof info.chip_name - 1);
    std::strcpy(info.chip_ver, "V1");
    info.aicore_cnt = std::atoi(setting("CUBE_CORES").c_str());
    return info;
}

int hccs_info(const Card &card, unsigned query, void *buffer, unsigned *size) {
    if (!is_family("910B") && !is_family("910_93")) return DCMI_ERR_CODE_NOT_SUPPORT;
    constexpr unsigned ports = 7, bad_port = 3, link_layer_is_up = 3;
    constexpr uint32_t four_lanes = 1 | 0b1111 << 1 | 2 << 9, two_lanes = 1 | 0b11 << 1 | 3 << 9;
    const bool lost_lanes = card.has_fault("card-lost-lane");
    if (query == DCMI_HCCS_CMD_GET_STATUS) {
        const uint32_t status = lost_lanes ? 1 | bad_port << 8 : 0;
        return answer_in_buffer(buffer, size, dcmi_hccs_statues{status, link_layer_is_up, {}});
    }
    if (query == DCMI_HCCS_CMD_GET_LANE_INFO) {
        dcmi_hccs_lane_info lanes{0b11111110, {}, {}};
        for (unsigned port = 1; port <= ports; ++port) {
            lanes.pcs_lane_bitmap[port - 1] =
                lost_lanes && port == bad_port ? two_lanes : four_lanes;
        }
        return answer_in_buffer(buffer, size, lanes);
    }
    if (query != DCMI_HCCS_CMD_GET_STATISTIC_INFO) return DCMI_ERR_CODE_NOT_SUPPORT;
    return answer_in_buffer(buffer, size, dcmi_hccs_statistic_info{});
}

}  // namespace

int chip_info(const Card &, dcmi_chip_info *info) {
    return answer(info, described_chip<dcmi_chip_info>());
}

int chip_info_v2(const Card &, dcmi_chip_info_v2 *info) {
    auto described = described_chip<dcmi_chip_info_v2>();
    const std::string name = setting("CHIP_NAME");
    name.substr(name.rfind('_') + 1).copy(described.npu_name, sizeof described.npu_name - 1);
    return answer(info, described);
}

int die_id(const Card &card, int kind, dcmi_die_id *die) {
    if (kind != (is_family("950") ? DDIE : VDIE)) return DCMI_ERR_CODE_NOT_SUPPORT;
    const std::string owner = std::to_string(card.physical) + "@" + node_name();
    dcmi_die_id id{};
    uint64_t hash = 0xcbf29ce484222325;  // FNV-1a
    for (uint32_t &word : id.soc_die) {
        for (const unsigned char letter : owner) hash = (hash ^ letter) * 0x100000001b3;
        word = hash >> 32;
    }
    return answer(die, id);
}

int pcie_info(const Card &card, dcmi_pcie_info_all *info) {
    dcmi_pcie_info_all found{};
    found.venderid = found.subvenderid = 0x19e5;
    found.bdf_busid = 0x81 + card.physical;  // as in management/root.py
    return answer(info, found);
}

int health(const Card &card, unsigned *level) {
    return answer(level, card.has_fault("card-alarm") ? major_alarm : 0);
}

int error_codes(const Card &card, int *count, unsigned *codes, unsigned room) {
    if (!codes || room == 0) return DCMI_ERR_CODE_INVALID_PARAMETER;
    const bool has_alarm = card.has_fault("card-alarm");
    if (has_alarm) codes[0] = alarm_code;
    return answer(count, has_alarm ? 1 : 0);
}

int error_text(const Card &, unsigned code, char *text, int room) {
    if (code != alarm_code || !text || room < 48) return DCMI_ERR_CODE_INVALID_PARAMETER;
    std::snprintf(text, room, "multi-bit ECC error in HBM");
    return DCMI_OK;
}

int ecc_info(const Card &card, int memory, dcmi_ecc_info *info) {
    if (memory != (is_family("310P") ? DCMI_DEVICE_TYPE_DDR : DCMI_DEVICE_TYPE_HBM)) {
        return DCMI_ERR_CODE_NOT_SUPPORT;
    }
    while (card.has_fault("card-hung-query")) pause();
    dcmi_ecc_info counts{};
    counts.enable_flag = 1;
    if (card.has_fault("card-growing-ecc")) {
        counts.double_bit_error_cnt = 1 + 100 * seconds_since_boot();
        counts.total_double_bit_error_cnt = counts.double_bit_error_cnt;
    }
    return answer(info, counts);
}

int temperature(const Card &card, int *celsius) {
    if (card.has_fault("card-throttled")) return answer(celsius, 102);
    return answer(celsius, (is_busy(card) ? 62 : 38) + card.physical % 4);
}

int power(const Card &card, int *deciwatts) {
    if (is_family("310P")) return DCMI_ERR_CODE_NOT_SUPPORT;
    return answer(deciwatts, is_busy(card) ? 3100 : 950);
}

int frequency(const Card &card, int which, unsigned *megahertz) {
    const unsigned rated = std::atoi(setting("MEGAHERTZ").c_str());
    if (which == DCMI_FREQ_AICORE_MAX) return answer(megahertz, rated);
    if (which != DCMI_FREQ_AICORE_CURRENT_) return DCMI_ERR_CODE_NOT_SUPPORT;
    if (!is_busy(card)) return answer(megahertz, idle_megahertz);
    return answer(megahertz, card.has_fault("card-throttled") ? rated * 6 / 10 : rated);
}

int processes(const Card &card, dcmi_proc_mem_info *list, int *count) {
    if (!list || !count) return DCMI_ERR_CODE_INVALID_PARAMETER;
    *count = 0;
    for (const int pid : card.processes()) {
        if (*count < most_processes) list[(*count)++] = {pid, 0};
    }
    return DCMI_OK;
}

int compatibility(const Card &card, int *result) {
    return answer<int>(result,
                       card.has_fault("card-wrong-firmware") ? DCMI_COMPAT_NOK : DCMI_COMPAT_OK);
}

int module_info(const Card &card, int module, unsigned query, void *buffer, unsigned *size) {
    if (module == DCMI_MAIN_CMD_HCCS) return hccs_info(card, query, buffer, size);
    const bool asks_why_slow =
        module == DCMI_MAIN_CMD_LP && query == DCMI_LP_SUB_CMD_AICORE_FREQREDUC_CAUSE;
    if (!asks_why_slow || is_family("310P") || is_family("910A")) return DCMI_ERR_CODE_NOT_SUPPORT;
    uint64_t causes = is_busy(card) ? 0 : slowed_by_idling;
    if (card.has_fault("card-throttled")) causes |= slowed_by_heat;
    return answer_in_buffer(buffer, size, causes);
}

}  // namespace aclsim
