// The older, compiled operator interface. A call is rewritten as the arguments of a table's row.
#include <c10/util/accumulate.h>
#include <c10/util/strides.h>

#include <deque>
#include <map>
#include <span>
#include <variant>

#include "descriptors.h"
#include "errors.h"
#include "row.h"
#include "runtime/base/abi.h"
#include "shapes_only/mode.h"

ACL_API int aclrtMemcpyAsync(void *, size_t, const void *, size_t, int, void *);

namespace aclsim {
namespace {

struct TensorDescription {
    int type, format;
    std::vector<int64_t> sizes;
    bool is_on_host = false;
};

struct DataBuffer {
    void *data;
    size_t size;
};

using Attribute = std::variant<std::monostate, int64_t, double, std::string, std::vector<int64_t>,
                               std::vector<double>>;
using Attributes = std::map<std::string, Attribute>;

auto &compiled_rows() {
    static auto &rows = *new std::map<std::string, aclsimRow *>;
    return rows;
}

// A call's inputs, or its outputs, which the row's parameters take in turn.
class Operands {
public:
    Operands(int count, TensorDescription **descriptions, DataBuffer **buffers) {
        for (int index = 0; index < count; ++index) {
            waiting_.push_back(describe(*descriptions[index], *buffers[index]));
        }
    }

    bool empty() const { return waiting_.empty(); }

    // Null for one that is absent.
    TensorDescriptor *take() {
        if (empty()) return nullptr;
        TensorDescriptor *next = waiting_.front();
        waiting_.pop_front();
        return next;
    }

    // The next four are memory, and the sizes, strides and offset of a view of it.
    TensorDescriptor *take_view() {
        TORCH_CHECK(waiting_.size() >= 4, "a view needs four inputs");
        TensorDescriptor *view = take();
        view->sizes = integers(*take());
        view->strides = integers(*take());
        view->offset = integers(*take()).at(0);
        return view;
    }

    // Passes on the shapes that a row with `sets_shapes` gave its results.
    void report_shapes() const {
        for (const auto &[described, original] : owned_) {
            original->sizes.assign(described.sizes.begin(), described.sizes.end());
        }
    }

    void put(TensorDescriptor *tensor) { waiting_.push_back(tensor); }
    void replace(TensorDescriptor *tensor) { waiting_ = {tensor}; }

private:
    TensorDescriptor *describe(TensorDescription &tensor, const DataBuffer &buffer) {
        if (tensor.type == ACL_DT_UNDEFINED) return nullptr;
        const c10::ScalarType type = scalar_type(tensor.type);
        const TensorDescriptor described{
            {tensor.sizes.begin(), tensor.sizes.end()},
            c10::contiguous_strides(tensor.sizes),
            tensor.type,
            static_cast<char *>(buffer.data),
            0,
            static_cast<int64_t>(buffer.size / c10::elementSize(type)),
            tensor.is_on_host,
            tensor.format,
        };
        return &owned_.emplace_back(described, &tensor).first;
    }

    static c10::DimVector integers(const TensorDescriptor &list) {
        TORCH_CHECK(list.is_on_host && scalar_type(list.acl_type) == at::kLong,
                    "a view's geometry must be int64 values on the host");
        const auto *values = reinterpret_cast<const int64_t *>(list.storage);
        return {values, values + c10::multiply_integers(list.sizes)};
    }

    std::deque<std::pair<TensorDescriptor, TensorDescription *>> owned_;
    std::deque<TensorDescriptor *> waiting_;
};

// One that is absent counts as zero, or as None.
aclsimValue attribute_value(const aclsimParameter &parameter, const Attributes &attributes) {
    const auto found = attributes.find(parameter.name);
    if (found == attributes.end()) return {};
    const Attribute &attribute = found->second;
    switch (parameter.kind) {
        case ACLSIM_REAL: return {.real = std::get<double>(attribute)};
        case ACLSIM_TEXT: return {.pointer = std::get<std::string>(attribute).c_str()};
        case ACLSIM_INTS: return {.pointer = &std::get<std::vector<int64_t>>(attribute)};
        case ACLSIM_REALS: return {.pointer = &std::get<std::vector<double>>(attribute)};
        default: return {.integer = std::get<int64_t>(attribute)};
    }
}

// A row must name every attribute.
void require_known(const aclsimRow &row, const Attributes &attributes) {
    const std::span parameters(row.parameters, row.parameter_count);
    for (const auto &[name, value] : attributes) {
        const auto names_it = [&name = name](const aclsimParameter &parameter) {
            return parameter.name == name || parameter.name == "_" + name;
        };
        const bool is_compiler_hint = name.starts_with('_');
        if (!is_compiler_hint && std::none_of(parameters.begin(), parameters.end(), names_it))
            throw NotModelled("the attribute " + name);
    }
}

int execute(const std::string &type, Operands inputs, Operands outputs,
            const Attributes &attributes, void *stream) {
    const auto found = compiled_rows().find("aclop" + type);
    if (found == compiled_rows().end()) throw NotModelled("");
    aclsimRow &row = *found->second;
    require_known(row, attributes);
    if (type == "ViewCopy") outputs.replace(inputs.take_view());
    if (type == "ViewCopy" || type == "AsStrided") inputs.put(inputs.take_view());

    std::vector<aclsimValue> values;
    TensorListDescriptor list;
    for (const aclsimParameter &parameter : std::span(row.parameters, row.parameter_count)) {
        if (parameter.kind == ACLSIM_TENSOR) {
            values.push_back({.pointer = (parameter.is_written ? outputs : inputs).take()});
        } else if (parameter.kind == ACLSIM_TENSORS) {
            while (!inputs.empty()) list.push_back(inputs.take());
            values.push_back({.pointer = &list});
        } else {
            values.push_back(attribute_value(parameter, attributes));
        }
    }
    if (!inputs.empty() || !outputs.empty()) throw NotModelled("this many tensors");
    uint64_t workspace;
    void *executor;
    if (const int status = aclsimPlan(&row, values.data(), &workspace, &executor)) return status;
    const int status = aclsimExecute(nullptr, 0, executor, stream);
    if (row.sets_shapes) outputs.report_shapes();
    return status;
}

void add_outputs(TurnedDownCall &call, std::span<DataBuffer *> buffers) {
    for (const DataBuffer *buffer : buffers) {
        const int64_t size = buffer->size;
        const TensorDescriptor bytes{
            {size}, {1}, acl_type_of(c10::kByte), static_cast<char *>(buffer->data), 0, size};
        call.add(&bytes, ACLSIM_WRITE);
    }
}

int set_attribute(Attributes *attributes, const char *name, Attribute value) {
    (*attributes)[name] = std::move(value);
    return 0;
}

}  // namespace

ACL_API void aclsimAddCompiledRow(aclsimRow *row) { compiled_rows()[row->name] = row; }

ACL_API int aclopCompileAndExecute(const char *type, int input_count, TensorDescription **inputs,
                                   DataBuffer **sources, int output_count,
                                   TensorDescription **outputs, DataBuffer **targets,
                                   const Attributes *attributes, int, int, const char *,
                                   void *stream) {
    // A private format keeps the plain layout here, followed by its padding, so a change is a copy.
    if (std::string_view(type) == "Identity" && inputs[0]->type == outputs[0]->type) {
        const size_t size = std::min(sources[0]->size, targets[0]->size);
        if (size == 0) return 0;
        return aclrtMemcpyAsync(targets[0]->data, size, sources[0]->data, size, ACL_MEMCPY_DEFAULT,
                                stream);
    }
    try {
        return execute(type, {input_count, inputs, sources}, {output_count, outputs, targets},
                       attributes ? *attributes : Attributes(), stream);
    } catch (const NotModelled &form) {
        const std::string name = c10::str("the compiled (aclop) operator ", type,
                                          *form.what() ? " with " : "", form.what());
        if (!is_shapes_only()) return aclsimNotModelled(name.c_str());
        auto *call = new TurnedDownCall(ACLSIM_NOTE_NOT_MODELLED, name, "");
        add_outputs(*call, {targets, size_t(output_count)});
        return call->launch(nullptr, 0, stream);
    } catch (const std::exception &error) {
        return aclsimFail(ACL_ERROR_INVALID_PARAM, c10::str(type, ": ", error.what()).c_str());
    }
}

// The form for results whose shapes depend on the data, which their rows already know.
ACL_API decltype(aclopCompileAndExecute) aclopCompileAndExecuteV2
    __attribute__((alias("aclopCompileAndExecute")));

ACL_API TensorDescription *aclCreateTensorDesc(int type, int rank, const int64_t *sizes,
                                               int format) {
    return new TensorDescription{type, format, {sizes, sizes + rank}};
}

ACL_API void aclDestroyTensorDesc(const TensorDescription *tensor) { delete tensor; }
ACL_API int aclGetTensorDescType(const TensorDescription *tensor) { return tensor->type; }
ACL_API int aclGetTensorDescFormat(const TensorDescription *tensor) { return tensor->format; }

ACL_API size_t aclGetTensorDescNumDims(const TensorDescription *tensor) {
    return tensor->sizes.size();
}

ACL_API int aclGetTensorDescDimV2(const TensorDescription *tensor, size_t axis, int64_t *size) {
    if (axis >= tensor->sizes.size()) return aclsimFail(ACL_ERROR_INVALID_PARAM, "no such axis");
    *size = tensor->sizes[axis];
    return 0;
}

ACL_API int aclSetTensorPlaceMent(TensorDescription *tensor, int memory_type) {
    tensor->is_on_host = memory_type != ACL_MEMTYPE_DEVICE;
    return 0;
}

// Every format has the plain layout, so these change no result.
ACL_API void aclSetTensorDescName(TensorDescription *, const char *) {}
ACL_API int aclSetTensorFormat(TensorDescription *, int) { return 0; }
ACL_API int aclSetTensorShape(TensorDescription *, int, const int64_t *) { return 0; }

ACL_API DataBuffer *aclCreateDataBuffer(void *data, size_t size) {
    return new DataBuffer{data, size};
}

ACL_API int aclDestroyDataBuffer(const DataBuffer *buffer) {
    delete buffer;
    return 0;
}

ACL_API Attributes *aclopCreateAttr() { return new Attributes; }
ACL_API void aclopDestroyAttr(const Attributes *attributes) { delete attributes; }

#define SINGLE_ATTRIBUTE(name, passed, kept)                                  \
    ACL_API int name(Attributes *attributes, const char *key, passed value) { \
        return set_attribute(attributes, key, static_cast<kept>(value));      \
    }

SINGLE_ATTRIBUTE(aclopSetAttrBool, uint8_t, int64_t)
SINGLE_ATTRIBUTE(aclopSetAttrDataType, int, int64_t)
SINGLE_ATTRIBUTE(aclopSetAttrFloat, float, double)
SINGLE_ATTRIBUTE(aclopSetAttrInt, int64_t, int64_t)
SINGLE_ATTRIBUTE(aclopSetAttrString, const char *, std::string)

ACL_API int aclopSetAttrListInt(Attributes *attributes, const char *key, int count,
                                const int64_t *values) {
    return set_attribute(attributes, key, std::vector<int64_t>(values, values + count));
}

ACL_API int aclopSetAttrListFloat(Attributes *attributes, const char *key, int count,
                                  const float *values) {
    return set_attribute(attributes, key, std::vector<double>(values, values + count));
}

// No row reads these types, so only the name is kept, for the refusal.
#define UNREAD_ATTRIBUTE(name) \
    ACL_API int name(Attributes *all, const char *key, ...) { return set_attribute(all, key, {}); }

UNREAD_ATTRIBUTE(aclopSetAttrListBool)
UNREAD_ATTRIBUTE(aclopSetAttrListListInt)

}  // namespace aclsim
