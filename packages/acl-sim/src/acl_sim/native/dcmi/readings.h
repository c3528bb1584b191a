// What one card answers, in either generation of DCMI. Each returns DCMI's status.
#pragma once

#include "dcmi/abi.h"
#include "dcmi/node.h"

namespace aclsim {

int chip_info(const Card &card, dcmi_chip_info *info);
int chip_info_v2(const Card &card, dcmi_chip_info_v2 *info);
int die_id(const Card &card, int kind, dcmi_die_id *die);
int pcie_info(const Card &card, dcmi_pcie_info_all *info);
int health(const Card &card, unsigned *level);
int error_codes(const Card &card, int *count, unsigned *codes, unsigned room);
int error_text(const Card &card, unsigned code, char *text, int room);
int ecc_info(const Card &card, int memory, dcmi_ecc_info *info);
int temperature(const Card &card, int *celsius);
int power(const Card &card, int *deciwatts);
int frequency(const Card &card, int which, unsigned *megahertz);
int processes(const Card &card, dcmi_proc_mem_info *list, int *count);
int compatibility(const Card &card, int *answer);
int module_info(const Card &card, int module, unsigned query, void *buffer, unsigned *size);

}  // namespace aclsim
