#pragma once

#include <sched.h>

#include <algorithm>
#include <chrono>

namespace rocshmem4py {

// The pace of a wait: spin, then give the core away, then sleep for longer and longer.
class Backoff {
public:
    using Clock = std::chrono::steady_clock;
    using Duration = std::chrono::microseconds;

    Backoff(int spins, Duration longest_sleep) : spins_(spins), longest_sleep_(longest_sleep) {}

    // Passes a moment. False once the wait has lasted so long that the caller should sleep.
    bool stay_awake() {
        if (spins_ > 0) {
            --spins_;
            relax();
            return true;
        }
        if (start_ == Clock::time_point{}) start_ = Clock::now();
        if (waited() >= kYieldFor) return false;
        sched_yield();
        return true;
    }

    Duration next_sleep() const { return std::min(waited() / 2, longest_sleep_); }

    Duration waited() const { return std::chrono::duration_cast<Duration>(Clock::now() - start_); }

private:
    static constexpr Duration kYieldFor{100};

    static void relax() {
#if defined(__x86_64__)
        __builtin_ia32_pause();
#elif defined(__aarch64__)
        asm volatile("yield");
#endif
    }

    int spins_;
    Duration longest_sleep_;
    Clock::time_point start_{};
};

}  // namespace rocshmem4py
