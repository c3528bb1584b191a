// A call under --shapes-only. Whether it is computed is decided when it runs, by the sizes of its
// tensors and by how far its inputs can be trusted.
#include <ATen/ops/zeros.h>

#include "bridge/plain_cpu.h"
#include "bridge/shapes_only/mode.h"

namespace aclsim {
namespace {

// Counting and sorting the choices of a router may go through floats, and must not be lost.
constexpr uint64_t most_balanced_float_bytes = 16 << 20;
// Scalars steer programs, as a loss scale does. Other arithmetic on made-up floats is wasted.
constexpr uint64_t most_made_up_float_bytes = 16 << 10;

uint64_t bytes_of(const View &view) {
    return view.descriptor.numel() * c10::elementSize(view.type);
}

// int8 holds quantised numbers, and so do the types that ATen sees as bytes.
bool holds_numbers(const View &view) {
    return c10::isFloatingType(view.type) || c10::isComplexType(view.type) ||
           view.type == c10::kChar ||
           (view.type == c10::kByte && view.descriptor.acl_type != acl_type_of(c10::kByte));
}

bool is_same_view(const View &one, const View &other) {
    const TensorDescriptor &a = one.descriptor, &b = other.descriptor;
    return a.storage == b.storage && a.offset == b.offset && a.sizes == b.sizes &&
           a.strides == b.strides;
}

void set_values(const View &view, aclsimValues values) {
    const aclsimAccess access = view.as_access(ACLSIM_WRITE);
    aclsimSetValues(&access, values);
}

void doubt_values(const View &view, aclsimValues values) {
    const aclsimAccess access = view.as_access(ACLSIM_WRITE);
    aclsimDoubtValues(&access, values);
}

aclsimValues values_of(const View &view) {
    const aclsimAccess access = view.as_access(ACLSIM_READ);
    return aclsimValuesOf(&access);
}

void prepare_values(const View &view) {
    const aclsimAccess access = view.as_access(ACLSIM_READ);
    aclsimPrepareValues(&access);
}

// The least trusted of a call's inputs, by kind.
struct Inputs {
    aclsimValues numbers = ACLSIM_VALUES_ZERO, integers = ACLSIM_VALUES_ZERO;
    aclsimValues indices = ACLSIM_VALUES_ZERO;
    bool lacks_large_integers = false;
    // The view of which the call only replaces some places. It is no input.
    const View *target = nullptr;

    aclsimValues all() const { return std::max(numbers, integers); }
};

class SparingExecutor : public Executor {
public:
    using Executor::Executor;

private:
    void run(void *const *addresses) const override {
        const PlainCpuScope scope;
        const Inputs inputs = survey_inputs();
        if (gives_zeros(inputs)) return set_outputs(ACLSIM_VALUES_ZERO);
        Tensors tensors = host_tensors(addresses);
        if (call_.row.sets_shapes) note_shape(inputs);
        const bool is_computed =
            is_worth_computing(inputs) && attempt(inputs.all(), [&] { compute(inputs, tensors); });
        if (!is_computed) leave_out(inputs, tensors);
        // Made-up indices would give made-up races.
        if (inputs.indices <= ACLSIM_VALUES_REAL) {
            attempt(inputs.integers, [&] { declare_places(call_, tensors); });
        }
        keep_for_next_run(tensors);
    }

    // A failure on made-up values says nothing of the program.
    template <typename Step>
    static bool attempt(aclsimValues inputs, Step &&step) {
        try {
            step();
            return true;
        } catch (const std::exception &) {
            if (inputs <= ACLSIM_VALUES_REAL) throw;
            return false;
        }
    }

    bool has_role(aclsimRole role) const { return call_.row.role == role; }

    // Also if the row has no such parameter.
    bool is_zero(std::string_view parameter) const {
        const c10::IValue *value = call_.constant_named(parameter);
        return !value || value->toScalar().equal(0) || value->toScalar().equal(false);
    }

    const View *find_target() const {
        if (!has_role(ACLSIM_REPLACES_PLACES) || !is_zero("accumulate") || !is_zero("reduce")) {
            return nullptr;
        }
        const View &first = call_.views.front(), &last = call_.views.back();
        if (first.parameter->is_written) return &first;
        return is_same_view(first, last) ? &last : nullptr;
    }

    bool is_input(const View &view, const Inputs &inputs) const {
        if (inputs.target && (&view == inputs.target || &view == &call_.views.front()))
            return false;
        return !view.parameter->is_written || view.parameter->is_updated;
    }

    Inputs survey_inputs() const {
        Inputs inputs;
        inputs.target = find_target();
        for (const View &view : call_.views) {
            if (!is_input(view, inputs)) continue;
            const aclsimValues values = values_of(view);
            aclsimValues &kind = holds_numbers(view) ? inputs.numbers : inputs.integers;
            kind = std::max(kind, values);
            if (holds_numbers(view)) continue;
            inputs.lacks_large_integers |=
                values == ACLSIM_VALUES_ABSENT && bytes_of(view) > ACLSIM_SMALL_FLOAT_BYTES;
            if (!view.parameter->is_placed) inputs.indices = std::max(inputs.indices, values);
        }
        return inputs;
    }

    bool gives_zeros(const Inputs &inputs) const {
        const bool fills = has_role(ACLSIM_FILLS) && is_zero("value");
        const bool keeps = has_role(ACLSIM_CONVERTS) && inputs.all() == ACLSIM_VALUES_ZERO;
        return (fills || keeps) && std::ranges::all_of(call_.views, [](const View &view) {
                   return !view.parameter->is_written || view.descriptor.is_contiguous();
               });
    }

    bool is_worth_computing(const Inputs &inputs) const {
        if (has_role(ACLSIM_CHOOSES) && inputs.numbers >= ACLSIM_VALUES_MADE_UP) return false;
        if (call_.row.sets_shapes && !call_.row.outline) return true;
        const uint64_t most_float_bytes =
            inputs.all() > ACLSIM_VALUES_BALANCED    ? most_made_up_float_bytes
            : inputs.all() == ACLSIM_VALUES_BALANCED ? most_balanced_float_bytes
                                                     : uint64_t{ACLSIM_SMALL_FLOAT_BYTES};
        const auto is_small = [&](const View &view) {
            const bool is_float_work = holds_numbers(view) || has_role(ACLSIM_DRAWS_A_MASK);
            return bytes_of(view) <=
                   (is_float_work ? most_float_bytes : uint64_t{ACLSIM_SMALL_INTEGER_BYTES});
        };
        return !inputs.lacks_large_integers && std::ranges::all_of(call_.views, is_small);
    }

    void compute(const Inputs &inputs, const Tensors &tensors) const {
        for (const View &view : call_.views) {
            if (is_input(view, inputs)) prepare_values(view);
        }
        const aclsimValues values = computed_from(inputs.all());
        const auto mark = [&](int index) {
            const View &view = call_.views[index];
            if (&view == inputs.target) return;
            // Zeros divide into NaNs, from which a program would conclude that it has diverged.
            const bool may_be_nan = c10::isFloatingType(view.type) && !c10::isFloat8Type(view.type);
            if (values == ACLSIM_VALUES_MADE_UP && may_be_nan) tensors[index].nan_to_num_(0, 0, 0);
            set_values(view, values);
        };
        const torch::jit::Stack stack = run_body(tensors);
        call_.for_each_result(stack.back(), [&](int index, const at::Tensor &result) {
            store(result, index, tensors);
            if (!call_.views[index].parameter->is_updated) mark(index);
        });
        for (size_t index = 0; index < call_.views.size(); ++index) {
            if (call_.views[index].parameter->is_updated) mark(index);
        }
        if (inputs.target) mark_places(inputs, values, tensors);
    }

    // So `inverse[order] = arange` is real, whatever the memory held before.
    void mark_places(const Inputs &inputs, aclsimValues values, const Tensors &tensors) const {
        const View &target = *inputs.target;
        if (values == ACLSIM_VALUES_REAL && values_of(target) <= values) {
            return doubt_values(target, values);
        }
        for_each_place(call_, target, tensors, SIZE_MAX,
                       [&](const aclsimAccess &place) { aclsimSetValues(&place, values); });
        if (inputs.indices > ACLSIM_VALUES_REAL)
            doubt_values(target, computed_from(inputs.indices));
    }

    void set_outputs(aclsimValues values) const {
        for (const View &view : call_.views) {
            if (view.parameter->is_written) set_values(view, values);
        }
    }

    void leave_out(const Inputs &inputs, const Tensors &tensors) const {
        const auto is_modest = [](const View &view) {
            return holds_numbers(view) || bytes_of(view) <= ACLSIM_SMALL_INTEGER_BYTES;
        };
        const bool may_store = std::ranges::all_of(call_.views, is_modest);
        c10::IValue outline;
        if (call_.row.outline && may_store) {
            attempt(inputs.indices, [&] { outline = run_outline(tensors); });
        }
        const bool is_true = may_store && !call_.row.outline && holds_for_zeros(tensors);
        set_outputs(ACLSIM_VALUES_ABSENT);
        if (!outline.isNone()) store_outline(outline, inputs, tensors);
        if (is_true) {
            tensors.back().fill_(true);
            set_values(call_.views.back(), ACLSIM_VALUES_MADE_UP);
        }
    }

    c10::IValue run_outline(const Tensors &tensors) const {
        for (const View &view : call_.views) {
            if (!view.parameter->is_written && !holds_numbers(view)) prepare_values(view);
        }
        torch::jit::Stack stack = call_.stack(tensors);
        Code::of(*call_.row.outline, call_.row.name).run(stack);
        return stack.back();
    }

    void store_outline(const c10::IValue &outline, const Inputs &inputs,
                       const Tensors &tensors) const {
        aclsimValues values = computed_from(inputs.integers);
        if (has_role(ACLSIM_CHOOSES)) {
            values = ACLSIM_VALUES_BALANCED;
            aclsimNote(ACLSIM_NOTE_BALANCED, call_.row.name, call_site_, "");
        }
        call_.for_each_result(outline, [&](int index, const at::Tensor &result) {
            if (call_.row.sets_shapes) {
                call_.callers_descriptors[index]->sizes.assign(result.sizes().begin(),
                                                               result.sizes().end());
            } else {
                store(result, index, tensors);
                set_values(call_.views[index], values);
            }
        });
    }

    // Floats that were not computed read as zeros, so a test of them, such as `isfinite`, answers
    // as it would for zeros.
    bool holds_for_zeros(const Tensors &tensors) const {
        if (call_.views.empty() || !call_.row.body.script || has_role(ACLSIM_DRAWS_A_MASK))
            return false;
        const View &out = call_.views.back();
        if (!out.parameter->is_written || out.type != c10::kBool) return false;
        Tensors zeros;
        for (const at::Tensor &each : tensors) {
            zeros.push_back(at::zeros(c10::DimVector(each.dim(), 1), each.options()));
        }
        bool holds = false;
        attempt(ACLSIM_VALUES_MADE_UP, [&] {
            call_.for_each_result(run_body(zeros).back(), [&](int, const at::Tensor &result) {
                holds = result.all().item<bool>();
            });
        });
        return holds;
    }

    void note_shape(const Inputs &inputs) const {
        const aclsimValues deciding = call_.row.outline ? inputs.indices : inputs.all();
        if (deciding <= ACLSIM_VALUES_REAL) return;
        aclsimNote(ACLSIM_NOTE_SHAPE, call_.row.name, call_site_,
                   deciding == ACLSIM_VALUES_BALANCED ? "balanced" : "made up");
    }
};

}  // namespace

Executor *plan_sparingly(aclsimRow &row, const aclsimValue *values) {
    return new SparingExecutor(row, values);
}

}  // namespace aclsim
