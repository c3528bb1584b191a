// The tasks that order one stream against another, or against the host.
#pragma once

#include <functional>

#include "runtime/device/scheduler.h"

namespace aclsim {

// One record of an event. Recording again makes a new one, so earlier waits keep their meaning.
struct Mark {
    std::weak_ptr<Queue> queue;
    uint64_t count;
    int device;
    Clock clock = {};
    std::chrono::steady_clock::time_point time = {};
    unsigned polls = 0;

    // None once it is reached.
    std::optional<Position> outstanding() const;
};

std::shared_ptr<Mark> issue_mark(Queue &queue);
void issue_wait(Queue &queue, std::shared_ptr<Mark> mark);

// External events are words of device memory, which one stream sets and another waits on.
std::shared_ptr<Action> make_word_write(const void *word, uint64_t value);
std::shared_ptr<Action> make_word_wait(const void *word, uint64_t value, int comparison,
                                       const char *call_site);

std::shared_ptr<Action> make_host_function(const char *name, std::function<void()> function);

}  // namespace aclsim
