#include "descriptors.h"

#include <c10/util/accumulate.h>
#include <c10/util/strides.h>

#include "row.h"

#define ACLNN_API extern "C" ACLSIM_API

namespace aclsim {
namespace {

using c10::ScalarType;

constexpr std::pair<int, ScalarType> acl_types[] = {
    {0, ScalarType::Float},         {1, ScalarType::Half},
    {2, ScalarType::Char},          {3, ScalarType::Int},
    {4, ScalarType::Byte},          {6, ScalarType::Short},
    {7, ScalarType::UInt16},        {8, ScalarType::UInt32},
    {9, ScalarType::Long},          {10, ScalarType::UInt64},
    {11, ScalarType::Double},       {12, ScalarType::Bool},
    {16, ScalarType::ComplexFloat}, {17, ScalarType::ComplexDouble},
    {27, ScalarType::BFloat16},     {33, ScalarType::ComplexHalf},
    {35, ScalarType::Float8_e5m2},  {36, ScalarType::Float8_e4m3fn},
};

template <typename T>
int destroy(const T *descriptor) {
    delete descriptor;
    return 0;
}

}  // namespace

ScalarType scalar_type(int acl_type) {
    for (const auto &[code, type] : acl_types) {
        if (code == acl_type) return type;
    }
    throw std::invalid_argument(c10::str("ACL data type ", acl_type, " is not modelled"));
}

ACLNN_API TensorDescriptor *aclCreateTensor(const int64_t *sizes, uint64_t rank, int acl_type,
                                            const int64_t *strides, int64_t offset, int,
                                            const int64_t *storage_sizes, uint64_t storage_rank,
                                            void *storage) {
    return new TensorDescriptor{
        {sizes, sizes + rank},
        strides ? c10::DimVector(strides, strides + rank) : c10::contiguous_strides({sizes, rank}),
        acl_type,
        static_cast<char *>(storage),
        offset,
        c10::multiply_integers(storage_sizes, storage_sizes + storage_rank),
    };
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
    } catch (const std::invalid_argument &) {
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

// The caller frees the sizes with delete[].
ACLNN_API int aclGetViewShape(const TensorDescriptor *tensor, int64_t **sizes, uint64_t *rank) {
    *rank = tensor->sizes.size();
    *sizes = new int64_t[*rank];
    std::copy(tensor->sizes.begin(), tensor->sizes.end(), *sizes);
    return 0;
}

}  // namespace aclsim
