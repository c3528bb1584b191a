// Noticing Ctrl-C during a blocked wait. Python's handler only sets a flag, which nothing would
// read until the wait ended.
#pragma once

#include <cstdint>

namespace aclsim {

// Made and destroyed with the runtime locked. The program's own handler still gets the signal.
class InterruptWatch {
public:
    InterruptWatch();
    InterruptWatch(const InterruptWatch &) = delete;
    ~InterruptWatch();

    bool has_fired() const;

private:
    uint32_t count_at_start_;
};

}  // namespace aclsim
