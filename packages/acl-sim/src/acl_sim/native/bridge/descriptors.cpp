#include "descriptors.h"

#include <c10/util/accumulate.h>
#include <c10/util/strides.h>

#include "errors.h"
#include "row.h"
#include "shapes_only/mode.h"

#define ACLNN_API extern "C" ACLSIM_API

namespace aclsim {
namespace {

using c10::ScalarType;

// By aclDataType. DTYPES in operators/row/facts.py has the same names.
constexpr auto data_types = [] {
    std::array<DataType, 64> types{};
    types[0] = {"float32", ScalarType::Float};
    types[1] = {"float16", ScalarType::Half};
    types[2] = {"int8", ScalarType::Char};
    types[3] = {"int32", ScalarType::Int};
    types[4] = {"uint8", ScalarType::Byte};
    types[6] = {"int16", ScalarType::Short};
    types[7] = {"uint16", ScalarType::UInt16};
    types[8] = {"uint32", ScalarType::UInt32};
    types[9] = {"int64", ScalarType::Long};
    types[10] = {"uint64", ScalarType::UInt64};
    types[11] = {"float64", ScalarType::Double};
    types[12] = {"bool", ScalarType::Bool};
    types[16] = {"complex64", ScalarType::ComplexFloat};
    types[17] = {"complex128", ScalarType::ComplexDouble};
    types[27] = {"bfloat16", ScalarType::BFloat16};
    types[29] = {"int4", ScalarType::Byte, 2};
    types[30] = {"uint1", ScalarType::Byte, 8};
    types[33] = {"complex32", ScalarType::ComplexHalf};
    types[34] = {"hifloat8", ScalarType::Byte};
    types[35] = {"float8_e5m2", ScalarType::Float8_e5m2};
    types[36] = {"float8_e4m3fn", ScalarType::Float8_e4m3fn};
    types[37] = {"float8_e8m0", ScalarType::Byte};
    types[40] = {"float4_e2m1", ScalarType::Byte, 2};
    types[41] = {"float4_e1m2", ScalarType::Byte, 2};
    return types;
}();

struct Format {
    int code;
    const char *name;
    bool is_private;
};

constexpr Format formats[] = {
    {0, "NCHW", false},
    {1, "NHWC", false},
    {2, "ND", false},
    {3, "NC1HWC0", true},
    {4, "FRACTAL_Z", true},
    {12, "NC1HWC0_C04", true},
    {16, "HWCN", false},
    {27, "NDHWC", false},
    {29, "FRACTAL_NZ", true},
    {30, "NCDHW", false},
    {32, "NDC1HWC0", true},
    {33, "FRACTAL_Z_3D", true},
    {35, "NC", false},
    {47, "NCL", false},
    {50, "FRACTAL_NZ_C0_16", true},
    {51, "FRACTAL_NZ_C0_32", true},
};

const Format *find_format(int code) {
    const auto *found = std::ranges::find(formats, code, &Format::code);
    return found == std::end(formats) ? nullptr : found;
}

template <typename T>
int destroy(const T *descriptor) {
    delete descriptor;
    return 0;
}

}  // namespace

const DataType &data_type(int acl_type) {
    if (acl_type < 0 || acl_type >= std::ssize(data_types) || !data_types[acl_type].name) {
        throw NotModelled(c10::str("the ACL data type ", acl_type));
    }
    return data_types[acl_type];
}

int acl_type_of(ScalarType type) {
    const auto is_it = [&](const DataType &each) { return each.name && each.in_aten == type; };
    return std::ranges::find_if(data_types, is_it) - data_types.begin();
}

std::string format_name(int format) {
    const Format *known = find_format(format);
    return known ? known->name : std::to_string(format);
}

bool is_private_format(int format) {
    const Format *known = find_format(format);
    return known && known->is_private;
}

int64_t TensorDescriptor::numel() const { return c10::multiply_integers(sizes); }

bool TensorDescriptor::is_contiguous() const {
    int64_t expected = 1;
    for (size_t axis = sizes.size(); axis-- > 0;) {
        if (sizes[axis] != 1 && strides[axis] != expected) return false;
        expected *= sizes[axis];
    }
    return true;
}

TensorDescriptor packed(TensorDescriptor tensor) {
    const int per_byte = data_type(tensor.acl_type).per_byte;
    bool is_whole = tensor.offset % per_byte == 0;
    for (size_t axis = 0; axis < tensor.sizes.size(); ++axis) {
        if (tensor.sizes[axis] == 1) continue;
        int64_t &shrinking = tensor.strides[axis] == 1 ? tensor.sizes[axis] : tensor.strides[axis];
        is_whole = is_whole && shrinking % per_byte == 0;
        shrinking /= per_byte;
    }
    if (!is_whole) throw NotModelled("a view that splits a byte");
    tensor.offset /= per_byte;
    tensor.storage_elements /= per_byte;
    return tensor;
}

ACLNN_API TensorDescriptor *aclCreateTensor(const int64_t *sizes, uint64_t rank, int acl_type,
                                            const int64_t *strides, int64_t offset, int format,
                                            const int64_t *storage_sizes, uint64_t storage_rank,
                                            void *storage) {
    auto *tensor = new TensorDescriptor{
        {sizes, sizes + rank},
        strides ? c10::DimVector(strides, strides + rank) : c10::contiguous_strides({sizes, rank}),
        acl_type,
        static_cast<char *>(storage),
        offset,
        c10::multiply_integers(storage_sizes, storage_sizes + storage_rank),
        false,
        format,
    };
    if (is_shapes_only()) remember_described(*tensor);
    return tensor;
}

ACLNN_API c10::Scalar *aclCreateScalar(void *value, int acl_type) {
    try {
        switch (scalar_type(acl_type)) {
#define SCALAR_CASE(type, name) \
    case ScalarType::name: return new c10::Scalar(*static_cast<type *>(value));
            AT_FORALL_SCALAR_TYPES_WITH_COMPLEX_EXCEPT_COMPLEX_HALF_F8NZ(SCALAR_CASE)
#undef SCALAR_CASE
            default: return nullptr;
        }
    } catch (const NotModelled &) {
        return nullptr;
    }
}

ACLNN_API auto aclCreateIntArray(const int64_t *values, uint64_t size) {
    return new std::vector<int64_t>(values, values + size);
}

ACLNN_API auto aclCreateFloatArray(const float *values, uint64_t size) {
    return new std::vector<double>(values, values + size);
}

ACLNN_API auto aclCreateBoolArray(const bool *values, uint64_t size) {
    return new std::vector<bool>(values, values + size);
}

// A list takes over its elements.
ACLNN_API auto aclCreateTensorList(TensorDescriptor *const *tensors, uint64_t size) {
    return new TensorListDescriptor(tensors, tensors + size);
}

ACLNN_API auto aclCreateScalarList(c10::Scalar *const *scalars, uint64_t size) {
    return new ScalarListDescriptor(scalars, scalars + size);
}

ACLNN_API int aclDestroyTensor(const TensorDescriptor *tensor) { return destroy(tensor); }
ACLNN_API int aclDestroyScalar(const c10::Scalar *scalar) { return destroy(scalar); }
ACLNN_API int aclDestroyIntArray(const std::vector<int64_t> *array) { return destroy(array); }
ACLNN_API int aclDestroyFloatArray(const std::vector<double> *array) { return destroy(array); }
ACLNN_API int aclDestroyBoolArray(const std::vector<bool> *array) { return destroy(array); }

ACLNN_API int aclDestroyTensorList(const TensorListDescriptor *list) {
    if (list) std::for_each(list->begin(), list->end(), destroy<TensorDescriptor>);
    return destroy(list);
}

ACLNN_API int aclDestroyScalarList(const ScalarListDescriptor *list) {
    if (list) std::for_each(list->begin(), list->end(), destroy<c10::Scalar>);
    return destroy(list);
}

// Zero for a type that is not known.
ACLNN_API size_t aclDataTypeSize(int acl_type) {
    const bool is_known =
        acl_type >= 0 && acl_type < std::ssize(data_types) && data_types[acl_type].name;
    return is_known ? c10::elementSize(scalar_type(acl_type)) : 0;
}

// The caller frees the sizes with delete[].
ACLNN_API int aclGetViewShape(const TensorDescriptor *tensor, int64_t **sizes, uint64_t *rank) {
    *rank = tensor->sizes.size();
    *sizes = new int64_t[*rank];
    std::copy(tensor->sizes.begin(), tensor->sizes.end(), *sizes);
    return 0;
}

}  // namespace aclsim
