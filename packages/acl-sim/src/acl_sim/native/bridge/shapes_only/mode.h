// Operators under --shapes-only.
#pragma once

#include <cstdlib>

#include "bridge/executor.h"
#include "shapes_only.h"

namespace aclsim {

// Read when the library loads, since every call asks.
inline const bool shapes_only_is_chosen = [] {
    const char *setting = std::getenv("ACL_SIM_SHAPES_ONLY");
    return setting && *setting == '1';
}();

inline bool is_shapes_only() { return shapes_only_is_chosen; }

// In sparing.cpp. It computes only what is small or integer, and keeps the record of the rest.
[[gnu::cold]] Executor *plan_sparingly(aclsimRow &row, const aclsimValue *values);

// In turned_down.cpp. A call that is refused or not modelled goes into the summary, and the program
// goes on without its results, so that one run finds all such calls.
class TurnedDownCall : public PlannedCall {
public:
    TurnedDownCall(aclsimNoteKind kind, const std::string &name, const std::string &reason);

    // A tensor that is only mapped may be an input or an output.
    void add(const TensorDescriptor *tensor, aclsimAccessMode mode);
    void add_arguments(const aclsimRow &row, const aclsimValue *values);
    int launch(void *workspace, uint64_t given_size, void *stream) override;

private:
    struct Operand {
        TensorDescriptor tensor;
        int64_t element_size;
        aclsimAccessMode mode;
    };

    static const char *run(void *self, void *const *addresses);
    std::vector<aclsimAccess> accesses() const;

    const std::string name_;
    const char *const call_site_ = aclsimCallSite();
    std::vector<Operand> operands_;
};

// An operator with no row has no known signature. Its tensors are those that its thread has
// described since it last planned a call.
[[gnu::cold]] void remember_described(const TensorDescriptor &tensor);
[[gnu::cold]] void forget_described();

}  // namespace aclsim
