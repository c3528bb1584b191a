// libdcmi.so. A 950 answers only the second generation, which names a chip by one number. The
// other chips answer only the first, which names a card and a chip on it.
#include <algorithm>
#include <atomic>

#include "dcmi/readings.h"

namespace aclsim {
namespace {

enum class Generation { first, second };

std::atomic<bool> is_initialised;

bool answers(Generation generation) {
    return is_family("950") == (generation == Generation::second);
}

int initialise(Generation generation) {
    if (!answers(generation)) return DCMI_ERR_CODE_NOT_SUPPORT;
    is_initialised = true;
    return DCMI_OK;
}

int refusal(Generation generation) {
    if (!answers(generation)) return DCMI_ERR_CODE_NOT_SUPPORT;
    return is_initialised ? DCMI_OK : DCMI_ERR_CODE_NOT_REDAY;
}

template <typename Reading, typename... Arguments>
int ask(Generation generation, int npu, int chip, Reading reading, Arguments... arguments) {
    if (const int status = refusal(generation)) return status;
    for (const Card &card : cards()) {
        if (card.npu == npu && card.chip == chip) return reading(card, arguments...);
    }
    return DCMI_ERR_CODE_INVALID_DEVICE_ID;
}

int list_npus(Generation generation, int *count, int *list, int room) {
    if (const int status = refusal(generation)) return status;
    if (!count || !list) return DCMI_ERR_CODE_INVALID_PARAMETER;
    *count = 0;
    for (const Card &card : cards()) {
        if (*count > 0 && list[*count - 1] == card.npu) continue;
        if (*count >= room) return DCMI_ERR_CODE_INVALID_PARAMETER;
        list[(*count)++] = card.npu;
    }
    return DCMI_OK;
}

int logical_id(const Card &card, int *id) {
    if (!id) return DCMI_ERR_CODE_INVALID_PARAMETER;
    *id = card.logical;
    return DCMI_OK;
}

int physical_id(const Card &card, unsigned *id) {
    if (!id) return DCMI_ERR_CODE_INVALID_PARAMETER;
    *id = card.physical;
    return DCMI_OK;
}

}  // namespace

DCMI_API int aclsimIsSimulator() { return 1; }

DCMI_API int dcmi_init() { return initialise(Generation::first); }
DCMI_API int dcmiv2_init() { return initialise(Generation::second); }

DCMI_API int dcmi_get_card_list(int *count, int *list, int room) {
    return list_npus(Generation::first, count, list, room);
}

DCMI_API int dcmiv2_get_device_list(int *list, int *count, int room) {
    return list_npus(Generation::second, count, list, room);
}

DCMI_API int dcmi_get_device_id_in_card(int npu, int *chips, int *controller, int *cpu) {
    if (const int status = refusal(Generation::first)) return status;
    if (!chips || !controller || !cpu) return DCMI_ERR_CODE_INVALID_PARAMETER;
    const auto is_on_it = [&](const Card &card) { return card.npu == npu; };
    if (std::none_of(cards().begin(), cards().end(), is_on_it)) {
        return DCMI_ERR_CODE_INVALID_DEVICE_ID;
    }
    *chips = is_family("910_93") ? 2 : 1;
    *controller = is_family("910A") ? -1 : *chips;
    *cpu = -1;
    return DCMI_OK;
}

DCMI_API int dcmi_get_device_logic_id(int *id, int npu, int chip) {
    return ask(Generation::first, npu, chip, logical_id, id);
}

DCMI_API int dcmi_get_device_phyid_from_logicid(unsigned logical, unsigned *id) {
    if (const int status = refusal(Generation::first)) return status;
    if (logical >= cards().size()) return DCMI_ERR_CODE_INVALID_DEVICE_ID;
    return physical_id(cards()[logical], id);
}

DCMI_API int dcmiv2_get_chip_phy_id_by_dev_id(int npu, unsigned *id) {
    return ask(Generation::second, npu, 0, physical_id, id);
}

DCMI_API int dcmi_get_device_chip_info(int npu, int chip, dcmi_chip_info *info) {
    return ask(Generation::first, npu, chip, chip_info, info);
}

DCMI_API int dcmiv2_get_device_chip_info(int npu, dcmi_chip_info_v2 *info) {
    return ask(Generation::second, npu, 0, chip_info_v2, info);
}

#define LISTED(...) __VA_ARGS__
#define READING(reading, first_name, second_name, parameters, arguments)              \
    DCMI_API int dcmi_get_device_##first_name(int npu, int chip, LISTED parameters) { \
        return ask(Generation::first, npu, chip, reading, LISTED arguments);          \
    }                                                                                 \
    DCMI_API int dcmiv2_get_device_##second_name(int npu, LISTED parameters) {        \
        return ask(Generation::second, npu, 0, reading, LISTED arguments);            \
    }

// clang-format off
READING(die_id, die_v2, die_id, (int kind, dcmi_die_id *id), (kind, id))
READING(pcie_info, pcie_info_v2, pcie_info, (dcmi_pcie_info_all *info), (info))
READING(health, health, health, (unsigned *level), (level))
READING(error_codes, errorcode_v2, error_code_list, (int *count, unsigned *codes, unsigned room), (count, codes, room))
READING(error_text, errorcode_string, error_info, (unsigned code, char *text, int room), (code, text, room))
READING(ecc_info, ecc_info, ecc_info, (int memory, dcmi_ecc_info *info), (memory, info))
READING(temperature, temperature, temperature, (int *celsius), (celsius))
READING(power, power_info, power_info, (int *deciwatts), (deciwatts))
READING(frequency, frequency, frequency, (int which, unsigned *megahertz), (which, megahertz))
READING(processes, resource_info, proc_mem_info, (dcmi_proc_mem_info *list, int *count), (list, count))
READING(compatibility, compatibility, compatibility, (int *result), (result))
READING(module_info, info, info, (int module, unsigned query, void *buffer, unsigned *size), (module, query, buffer, size))
// clang-format on

}  // namespace aclsim
