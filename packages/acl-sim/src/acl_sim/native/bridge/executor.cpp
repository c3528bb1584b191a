// One call of an operator: planned from its descriptors, launched, and later run by ATen.
#include <ATen/EmptyTensor.h>
#include <ATen/record_function.h>
#include <c10/core/GradMode.h>
#include <c10/core/impl/LocalDispatchKeySet.h>

#include "descriptors.h"
#include "script.h"

extern "C" int aclrtSynchronizeStream(void *stream);

namespace aclsim {
namespace {

constexpr int ACLNN_ERR_PARAM_INVALID = 161002;
constexpr int absent = -1;

struct View {
    View(const TensorDescriptor &descriptor, c10::ScalarType type, bool is_written)
        : descriptor(descriptor), type(type), is_written(is_written) {}

    TensorDescriptor descriptor;
    c10::ScalarType type;
    bool is_written;
};

struct Argument {
    c10::IValue value;               // unless it is made of tensors on the card
    c10::SmallVector<int, 2> views;  // each a place in Executor::views_, or absent
};

// Kernels run on whichever thread waits, and must not see its autograd, autocast or Python modes.
class PlainCpuScope {
    static c10::DispatchKeySet excluded() {
        return c10::autograd_dispatch_keyset_with_ADInplaceOrView | c10::autocast_dispatch_keyset |
               c10::python_ks;
    }
    c10::impl::ForceDispatchKeyGuard keys_{c10::DispatchKeySet(c10::DispatchKey::BackendSelect),
                                           excluded()};
    c10::NoGradGuard no_grad_;
    std::optional<at::DisableRecordFunctionGuard> no_profiling_;

public:
    PlainCpuScope() {
        if (at::hasCallbacks()) no_profiling_.emplace();  // the guard itself is slow
    }
};

// Making a tensor costs as much as a small kernel, so each place in the argument list keeps one.
// Kernels run one at a time, under the runtime's lock.
at::Tensor host_tensor(size_t place, const View &view, void *address) {
    static auto &spares = *new std::vector<at::Tensor>;
    if (place >= spares.size()) spares.resize(place + 1);
    at::Tensor &tensor = spares[place];
    const auto type = c10::scalarTypeToTypeMeta(view.type);
    if (!tensor.defined() || tensor.use_count() > 1 || tensor.dtype() != type) {
        c10::Storage storage(c10::Storage::use_byte_size_t(), 0, c10::DataPtr(nullptr, c10::kCPU));
        const c10::DispatchKeySet keys(c10::DispatchKey::CPU);
        tensor = at::detail::make_tensor<c10::TensorImpl>(std::move(storage), keys, type);
    }
    const auto &[sizes, strides] = std::tie(view.descriptor.sizes, view.descriptor.strides);
    tensor.storage().set_data_ptr_noswap(c10::DataPtr(address, c10::kCPU));
    tensor.storage().set_nbytes(at::detail::computeStorageNbytes(sizes, strides, type.itemsize()));
    tensor.unsafeGetTensorImpl()->set_sizes_and_strides(sizes, strides, 0);
    return tensor;
}

at::Tensor copy_from_host(const TensorDescriptor &constant) {
    at::Tensor copy = at::detail::empty_cpu(constant.sizes, scalar_type(constant.acl_type));
    std::copy_n(constant.storage, copy.nbytes(), static_cast<char *>(copy.data_ptr()));
    return copy;
}

// The interpreter puts its own traceback before the cause.
std::string cause_of(const std::exception &error) {
    const auto *from_torch = dynamic_cast<const c10::Error *>(&error);
    const std::string message = from_torch ? from_torch->what_without_backtrace() : error.what();
    constexpr std::string_view mark = "Error: ";
    const size_t found = message.rfind(mark);
    if (found == message.npos) return message;
    const size_t start = found + mark.size();
    return message.substr(start, message.find('\n', start) - start);
}

// Owns copies of the descriptors, which the caller destroys as soon as the kernel is queued.
class Executor {
public:
    Executor(aclsimRow &row, const aclsimValue *values) : row_(row), script_(Script::of(row)) {
        arguments_.reserve(row.parameter_count);
        for (size_t index = 0; index < row.parameter_count; ++index) {
            read(row.parameters[index], values[index], arguments_.emplace_back());
        }
    }

    // The runtime deletes the executor.
    int launch(void *stream) {
        c10::SmallVector<aclsimAccess, 8> accesses;
        for (const auto &[tensor, type, is_written] : views_) {
            const int64_t element = c10::elementSize(type);
            accesses.push_back({tensor.storage + tensor.offset * element,
                                tensor.storage + tensor.storage_elements * element, element,
                                static_cast<int64_t>(tensor.sizes.size()), tensor.sizes.data(),
                                tensor.strides.data(), is_written ? ACLSIM_WRITE : ACLSIM_READ});
        }
        const auto release = [](void *self) { delete static_cast<Executor *>(self); };
        const aclsimKernel kernel{
            row_.name, call_site_, accesses.data(), accesses.size(), run_safely, release, this,
            0,         1};
        if (!row_.sets_shapes) return aclsimLaunch(&kernel, stream);
        // The first wait refuses a capture, where the caller's descriptors would not live long
        // enough.
        if (const int status = aclrtSynchronizeStream(stream)) return release(this), status;
        const int status = aclsimLaunch(&kernel, stream);
        return status ? status : aclrtSynchronizeStream(stream);
    }

private:
    void read(const aclsimParameter &parameter, aclsimValue value, Argument &argument) {
        auto *tensor = as<TensorDescriptor>(value);
        if (parameter.kind == ACLSIM_TENSOR && !(tensor && tensor->is_on_host)) {
            argument.views.push_back(add_view(parameter, tensor));
        } else if (parameter.kind == ACLSIM_TENSORS) {
            if (!value.pointer) return;  // that is how torch_npu passes an empty list
            for (auto *each : *as<TensorListDescriptor>(value))
                argument.views.push_back(add_view(parameter, each));
        } else {
            argument.value = constant(parameter, value);
        }
    }

    static c10::IValue constant(const aclsimParameter &parameter, aclsimValue value) {
        switch (parameter.kind) {
            case ACLSIM_INT: return value.integer;
            case ACLSIM_BOOL: return value.integer != 0;
            case ACLSIM_REAL: return value.real;
            case ACLSIM_DTYPE:
                return value.integer < 0 ? c10::IValue() : scalar_type(value.integer);
            default: break;
        }
        if (!value.pointer) return require_optional(parameter), c10::IValue();
        switch (parameter.kind) {
            case ACLSIM_TENSOR: return copy_from_host(*as<TensorDescriptor>(value));
            case ACLSIM_SCALAR: return *as<c10::Scalar>(value);
            case ACLSIM_INTS: return *as<std::vector<int64_t>>(value);
            case ACLSIM_BOOLS: return *as<std::vector<bool>>(value);
            case ACLSIM_TEXT: return std::string(as<char>(value));
            default: {
                c10::impl::GenericList list(c10::NumberType::get());
                for (const c10::Scalar *scalar : *as<ScalarListDescriptor>(value))
                    list.push_back(*scalar);
                return list;
            }
        }
    }

    template <typename T>
    static T *as(aclsimValue value) {
        return static_cast<T *>(const_cast<void *>(value.pointer));
    }

    static void require_optional(const aclsimParameter &parameter) {
        if (!parameter.is_optional)
            throw std::invalid_argument(c10::str(parameter.name, " is null"));
    }

    int add_view(const aclsimParameter &parameter, TensorDescriptor *tensor) {
        if (!tensor) return require_optional(parameter), absent;
        views_.emplace_back(*tensor, scalar_type(tensor->acl_type), parameter.is_written != 0);
        if (row_.sets_shapes) callers_descriptors_.push_back(tensor);
        return views_.size() - 1;
    }

    static const char *run_safely(void *self, void *const *addresses) {
        try {
            static_cast<Executor *>(self)->run(addresses);
            return nullptr;
        } catch (const std::exception &error) {
            static std::string &message = *new std::string;  // the runtime is locked
            return (message = cause_of(error)).c_str();
        }
    }

    using Tensors = c10::SmallVector<at::Tensor, 8>;

    void run(void *const *addresses) const {
        const PlainCpuScope scope;
        Tensors tensors;
        for (size_t index = 0; index < views_.size(); ++index) {
            tensors.push_back(host_tensor(index, views_[index], addresses[index]));
        }
        torch::jit::Stack stack;
        stack.reserve(arguments_.size() + 8);
        for (size_t index = 0; index < arguments_.size(); ++index) {
            stack.push_back(script_value(row_.parameters[index], arguments_[index], tensors));
        }
        script_.run(stack);
        store_results(stack.back(), tensors);
    }

    static c10::IValue script_value(const aclsimParameter &parameter, const Argument &argument,
                                    const Tensors &tensors) {
        const auto tensor = [&](int view) {
            return view == absent ? c10::IValue() : tensors[view];
        };
        if (parameter.kind == ACLSIM_TENSOR)
            return argument.views.empty() ? argument.value : tensor(argument.views[0]);
        // A script may change a list, and a graph runs the script again.
        if (parameter.kind != ACLSIM_TENSORS)
            return argument.value.isList() ? argument.value.toList().copy() : argument.value;
        c10::impl::GenericList list(parameter.is_optional
                                        ? c10::TypePtr(c10::OptionalType::ofTensor())
                                        : c10::TensorType::get());
        for (const int view : argument.views) list.push_back(tensor(view));
        return list;
    }

    // The script returns one value for each written parameter, in their order.
    void store_results(const c10::IValue &returned, const Tensors &tensors) const {
        const auto results = returned.isTuple() ? returned.toTupleRef().elements().asArrayRef()
                                                : c10::ArrayRef(returned);
        size_t next = 0;
        for (size_t index = 0; index < arguments_.size(); ++index) {
            if (!row_.parameters[index].is_written) continue;
            const c10::IValue &result = results.at(next++);
            const auto &views = arguments_[index].views;
            for (size_t element = 0; element < views.size(); ++element) {
                if (views[element] == absent) continue;
                store(result.isList() ? result.toListRef().at(element) : result, views[element],
                      tensors);
            }
        }
    }

    void store(const c10::IValue &value, int view, const Tensors &tensors) const {
        at::Tensor out = tensors[view];
        if (value.isNone() || !value.toTensor().defined()) return;  // the caller masked it out
        const at::Tensor &result = value.toTensor();
        if (row_.sets_shapes && !result.is_same(out)) {
            TORCH_CHECK(result.numel() <= out.numel(), "a result is larger than the room for it");
            callers_descriptors_[view]->sizes.assign(result.sizes().begin(), result.sizes().end());
            out = out.view(-1).narrow(0, 0, result.numel());
        }
        if (result.is_same(out)) return;
        TORCH_CHECK(result.numel() == out.numel(), "a result has shape ", result.sizes(),
                    ", but its tensor has ", out.sizes());
        out.copy_(result.sizes() == out.sizes() ? result : result.reshape(out.sizes()));
    }

    const aclsimRow &row_;
    const Script &script_;
    // Planning happens on the Python thread even when the task queue is on.
    const char *call_site_ = aclsimCallSite();
    c10::SmallVector<Argument, 4> arguments_;
    c10::SmallVector<View, 3> views_;
    std::vector<TensorDescriptor *> callers_descriptors_;
};

}  // namespace

extern "C" ACLSIM_API int aclsimPlan(aclsimRow *row, const aclsimValue *values, uint64_t *workspace,
                                     void **executor) {
    try {
        *executor = new Executor(*row, values);
        *workspace = 0;
        return 0;
    } catch (const std::exception &error) {
        return aclsimFail(ACLNN_ERR_PARAM_INVALID, c10::str(row->name, ": ", error.what()).c_str());
    }
}

extern "C" ACLSIM_API int aclsimExecute(void *executor, void *stream) {
    return static_cast<Executor *>(executor)->launch(stream);
}

// For an executor that is never launched.
extern "C" ACLSIM_API int aclDestroyAclOpExecutor(void *executor) {
    delete static_cast<Executor *>(executor);
    return 0;
}

}  // namespace aclsim
