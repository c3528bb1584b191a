#include "runtime/values/value_map.h"

#include <algorithm>

namespace aclsim {

aclsimValues ValueMap::at(uintptr_t address) const {
    const auto after = changes_.upper_bound(address);
    return after == changes_.begin() ? ACLSIM_VALUES_ZERO : std::prev(after)->second;
}

void ValueMap::set(uintptr_t begin, uintptr_t end, aclsimValues values) {
    if (begin >= end) return;
    const aclsimValues following = at(end);
    changes_.erase(changes_.lower_bound(begin), changes_.upper_bound(end));
    if (at(begin) != values) changes_.emplace(begin, values);
    if (following != values) changes_.emplace(end, following);
}

std::vector<ValueMap::Part> ValueMap::parts(uintptr_t begin, uintptr_t end) const {
    std::vector<Part> found{{begin, end, at(begin)}};
    for (auto next = changes_.upper_bound(begin); next != changes_.end() && next->first < end;
         ++next) {
        found.back().end = next->first;
        found.push_back({next->first, end, next->second});
    }
    return found;
}

aclsimValues ValueMap::worst(uintptr_t begin, uintptr_t end) const {
    aclsimValues found = at(begin);
    for (auto next = changes_.upper_bound(begin);
         found != ACLSIM_VALUES_ABSENT && next != changes_.end() && next->first < end; ++next) {
        found = std::max(found, next->second);
    }
    return found;
}

}  // namespace aclsim
