// One call of an operator: planned from its descriptors, launched, and later run by ATen.
#pragma once

#include "call.h"
#include "code.h"

namespace aclsim {

// What the caller holds between planning a call and launching it.
class PlannedCall {
public:
    virtual ~PlannedCall() = default;
    // Gives up the call, whatever the outcome.
    virtual int launch(void *workspace, uint64_t given_size, void *stream) = 0;
};

class Executor : public PlannedCall {
public:
    Executor(aclsimRow &row, const aclsimValue *values);

    uint64_t workspace_size() const { return launches_.workspace_size; }
    int launch(void *workspace, uint64_t given_size, void *stream) final;

protected:
    virtual void run(void *const *addresses) const;
    Tensors host_tensors(void *const *addresses) const;
    void keep_for_next_run(Tensors &tensors) const;
    // Runs the body. Its result is on top of the stack.
    torch::jit::Stack run_body(const Tensors &tensors) const;
    void store(const at::Tensor &result, int view, const Tensors &tensors) const;

    Call call_;
    const Code &body_;
    Launches launches_;
    // Planning happens on the Python thread even when the task queue is on.
    const char *call_site_ = aclsimCallSite();

private:
    bool is_python() const { return !call_.row.body.script; }
    int check_before_launch(void *workspace, uint64_t given_size, void *stream) const;
    static const char *run_safely(void *self, void *const *addresses);
    Tensors widened(Tensors tensors) const;
};

}  // namespace aclsim
