// What a kernel's library can ask of the threads that run it on the host.
#pragma once

#include <functional>

namespace stand_in {

enum class Scope { thread, wave, group };

// Waits for all threads of the scope. The last to come runs the action.
void together(Scope scope, const std::function<void()> &action);

// Lets the other threads run meanwhile.
void suspend_until(const std::function<bool()> &is_ready);

// Sets what happens once the last thread has returned.
void after_grid(void (*action)());

}  // namespace stand_in
