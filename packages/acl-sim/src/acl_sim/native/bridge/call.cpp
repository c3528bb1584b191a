#include "call.h"

#include <ATen/EmptyTensor.h>

#include "errors.h"

namespace aclsim {
namespace {

constexpr const char *family_names[] = {"910B", "910_93", "950", "310P", "910A"};

aclsimFamily read_family() {
    const char *chip = std::getenv("ACL_SIM_CHIP_NAME");
    for (int index = 0; chip && index < ACLSIM_FAMILY_COUNT; ++index) {
        if (std::string_view(chip).starts_with(std::string("Ascend") + family_names[index])) {
            return static_cast<aclsimFamily>(index);
        }
    }
    return ACLSIM_910B;
}

template <typename T>
T *as(aclsimValue value) {
    return static_cast<T *>(const_cast<void *>(value.pointer));
}

void require_optional(const aclsimParameter &parameter) {
    if (parameter.is_optional) return;
    throw Refusal(ACLNN_ERR_PARAM_NULLPTR, c10::str(parameter.name, " is null"));
}

at::Tensor copy_from_host(const TensorDescriptor &constant) {
    at::Tensor copy = at::detail::empty_cpu(constant.sizes, scalar_type(constant.acl_type));
    std::copy_n(constant.storage, copy.nbytes(), static_cast<char *>(copy.data_ptr()));
    return copy;
}

c10::IValue constant(const aclsimParameter &parameter, aclsimValue value) {
    switch (parameter.kind) {
        case ACLSIM_INT: return value.integer;
        case ACLSIM_BOOL: return value.integer != 0;
        case ACLSIM_REAL: return value.real;
        case ACLSIM_DTYPE: return value.integer < 0 ? c10::IValue() : scalar_type(value.integer);
        default: break;
    }
    if (!value.pointer) {
        require_optional(parameter);
        return {};
    }
    switch (parameter.kind) {
        case ACLSIM_TENSOR: return copy_from_host(*as<TensorDescriptor>(value));
        case ACLSIM_SCALAR: return *as<c10::Scalar>(value);
        case ACLSIM_INTS: return *as<std::vector<int64_t>>(value);
        case ACLSIM_BOOLS: return *as<std::vector<bool>>(value);
        case ACLSIM_REALS: return *as<std::vector<double>>(value);
        case ACLSIM_TEXT: return std::string(as<char>(value));
        default: {
            c10::impl::GenericList list(c10::NumberType::get());
            for (const c10::Scalar *scalar : *as<ScalarListDescriptor>(value))
                list.push_back(*scalar);
            return list;
        }
    }
}

c10::IValue value_of(const aclsimParameter &parameter, const Argument &argument,
                     const Tensors &tensors) {
    const auto tensor = [&](int view) {
        return view == Argument::absent ? c10::IValue() : tensors[view];
    };
    if (parameter.kind == ACLSIM_TENSOR)
        return argument.views.empty() ? argument.value : tensor(argument.views[0]);
    // A body may change a list, and a graph runs the body again.
    if (parameter.kind != ACLSIM_TENSORS)
        return argument.value.isList() ? argument.value.toList().copy() : argument.value;
    c10::impl::GenericList list(parameter.is_optional ? c10::TypePtr(c10::OptionalType::ofTensor())
                                                      : c10::TensorType::get());
    for (const int view : argument.views) list.push_back(tensor(view));
    return list;
}

}  // namespace

aclsimFamily family() {
    static const aclsimFamily chosen = read_family();
    return chosen;
}

const char *family_name() { return family_names[family()]; }

Call::Call(aclsimRow &row, const aclsimValue *values) : row(row) {
    arguments.reserve(row.parameter_count);
    for (size_t index = 0; index < row.parameter_count; ++index) {
        const aclsimParameter &parameter = row.parameters[index];
        const aclsimValue value = values[index];
        Argument &argument = arguments.emplace_back();
        auto *tensor = as<TensorDescriptor>(value);
        if (parameter.kind == ACLSIM_TENSOR && !(tensor && tensor->is_on_host)) {
            argument.views.push_back(add_view(parameter, tensor));
        } else if (parameter.kind != ACLSIM_TENSORS) {
            argument.value = constant(parameter, value);
        } else if (value.pointer) {  // torch_npu passes an empty list as null
            for (auto *each : *as<TensorListDescriptor>(value))
                argument.views.push_back(add_view(parameter, each));
        }
    }
}

int Call::add_view(const aclsimParameter &parameter, TensorDescriptor *tensor) {
    if (!tensor) {
        require_optional(parameter);
        return Argument::absent;
    }
    views.emplace_back(*tensor, parameter);
    if (row.sets_shapes) callers_descriptors.push_back(tensor);
    return views.size() - 1;
}

torch::jit::Stack Call::stack(const Tensors &tensors) const {
    torch::jit::Stack values;
    values.reserve(arguments.size() + 8);
    for (size_t index = 0; index < arguments.size(); ++index) {
        values.push_back(value_of(row.parameters[index], arguments[index], tensors));
    }
    return values;
}

const c10::IValue *Call::constant_named(std::string_view name) const {
    for (size_t index = 0; index < arguments.size(); ++index) {
        if (row.parameters[index].name == name) return &arguments[index].value;
    }
    return nullptr;
}

// A script returns a value for each written parameter, and Python one for each written view.
void Call::for_each_result(const c10::IValue &returned,
                           c10::function_ref<void(int, const at::Tensor &)> use) const {
    const bool is_flat = !row.body.script;
    const auto results = is_flat              ? returned.toListRef()
                         : returned.isTuple() ? returned.toTupleRef().elements().asArrayRef()
                                              : c10::ArrayRef(returned);
    size_t next = 0;
    for (size_t index = 0; index < arguments.size(); ++index) {
        if (!row.parameters[index].is_written) continue;
        const auto &written = arguments[index].views;
        for (size_t element = 0; element < written.size(); ++element) {
            if (written[element] == Argument::absent) continue;
            const c10::IValue &value = results.at(is_flat ? next++ : next);
            if (value.isList() && value.toListRef().size() != written.size()) {
                throw Refusal(ACLNN_ERR_PARAM_INVALID,
                              c10::str(row.parameters[index].name, " has ", written.size(),
                                       " tensors, but its result has ", value.toListRef().size()));
            }
            const c10::IValue &result = value.isList() ? value.toListRef()[element] : value;
            // Otherwise the caller masked it out, or the body wrote it in place.
            if (!result.isNone() && result.toTensor().defined()) {
                use(written[element], result.toTensor());
            }
        }
        if (!is_flat) ++next;
    }
}

}  // namespace aclsim
