// For --shapes-only: how far each byte of an allocation can be trusted.
#pragma once

#include <map>
#include <vector>

#include "shapes_only.h"

namespace aclsim {

class ValueMap {
public:
    struct Part {
        uintptr_t begin, end;
        aclsimValues values;
    };

    void set(uintptr_t begin, uintptr_t end, aclsimValues values);
    // They cover the range, in order, and no two neighbours are alike.
    std::vector<Part> parts(uintptr_t begin, uintptr_t end) const;
    aclsimValues worst(uintptr_t begin, uintptr_t end) const;

private:
    aclsimValues at(uintptr_t address) const;

    // Each holds from its address to the next one's. New memory is zeros.
    std::map<uintptr_t, aclsimValues> changes_;
};

}  // namespace aclsim
