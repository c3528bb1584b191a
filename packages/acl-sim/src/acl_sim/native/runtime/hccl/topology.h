// Which cards HCCL will join, and the port that it takes on each.
#pragma once

#include <vector>

namespace aclsim {

// For a communicator that lies within one node.
void require_legal_group(std::vector<int> places);
// For a send or receive within one node.
void require_link(int place, int other_place);

// The communicators of a process share one port of their card, which no other process can have.
class CardPort {
public:
    explicit CardPort(int device);
    CardPort(const CardPort &) = delete;
    ~CardPort();

private:
    int device_;
};

}  // namespace aclsim
