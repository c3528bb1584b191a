#include "runtime/base/interrupt.h"

#include <atomic>
#include <csignal>

namespace aclsim {
namespace {

std::atomic<uint32_t> interrupts = 0;
int interrupt_watches = 0;
struct sigaction programs_interrupt_action;

void count_interrupt(int number, siginfo_t *information, void *context) {
    ++interrupts;
    if (programs_interrupt_action.sa_flags & SA_SIGINFO) {
        programs_interrupt_action.sa_sigaction(number, information, context);
    } else {
        programs_interrupt_action.sa_handler(number);
    }
}

}  // namespace

InterruptWatch::InterruptWatch() : count_at_start_(interrupts) {
    ++interrupt_watches;
    struct sigaction action;
    sigaction(SIGINT, nullptr, &action);
    if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN) return;
    if (action.sa_sigaction == count_interrupt) return;
    programs_interrupt_action = action;
    action.sa_sigaction = count_interrupt;
    action.sa_flags |= SA_SIGINFO;
    sigaction(SIGINT, &action, nullptr);
}

InterruptWatch::~InterruptWatch() {
    if (--interrupt_watches > 0) return;
    struct sigaction action;
    sigaction(SIGINT, nullptr, &action);
    if (action.sa_sigaction == count_interrupt) {
        sigaction(SIGINT, &programs_interrupt_action, nullptr);
    }
}

bool InterruptWatch::has_fired() const { return interrupts != count_at_start_; }

}  // namespace aclsim
