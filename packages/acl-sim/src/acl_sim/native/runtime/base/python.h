// What the runtime needs from Python, if the process has it.
#pragma once

namespace aclsim {

// Whether taking the GIL here is as safe as in the program's own code. On torch_npu's queue thread
// it is not: the holder of the GIL may be waiting for that queue.
bool may_take_the_gil();

// Lets go of the GIL, if this thread holds it. The runtime must be unlocked at both ends.
class WithoutGil {
public:
    WithoutGil();
    WithoutGil(const WithoutGil &) = delete;
    ~WithoutGil();

private:
    void *thread_state_ = nullptr;
};

// Whether the copy that this thread is making is known to hold floating-point numbers.
bool copies_floats();

// The call site of a copy or collective, which torch_npu may have handed over from another thread.
// Its end releases that thread from aclsimAwaitCall, so it must outlive the issuing of the task.
class HandedCall {
public:
    HandedCall();
    HandedCall(const HandedCall &) = delete;
    ~HandedCall();

    const char *call_site;
    bool copies_floats;
};

}  // namespace aclsim
