// HCCL's data types: which chip takes which, and how they are reduced.
#pragma once

#include "runtime/hccl/abi.h"

namespace aclsim {

struct ElementType {
    int code;
    const char *name;
    uint64_t size;
    // Combines `count` elements of `from` into `into`. Null if no chip reduces the type.
    void (*reduce)(char *into, const char *from, uint64_t count, int reduction);
};

// These fail as HCCL does if this chip lacks the type, or the reduction for it.
const ElementType &type_to_move(int code);
const ElementType &type_to_reduce(int code, int reduction, bool is_uneven);
// Under --shapes-only they do not fail, but leave the reason for this to take.
std::string take_refusal();
// int8 counts too, since it holds quantised numbers.
bool holds_floats(int code);

const ElementType &element_type(int code);
const char *reduction_name(int reduction);

}  // namespace aclsim
