// The descriptors in which callers pass tensors, scalars and lists to an aclnn operator.
#pragma once

#include <ATen/core/ivalue.h>
#include <c10/util/DimVector.h>

#include "aclsim.h"

namespace aclsim {

struct TensorDescriptor {
    c10::DimVector sizes, strides;
    int acl_type;
    char *storage;
    int64_t offset, storage_elements;
    bool is_on_host = false;  // a constant of an aclop call, which is read at once
    int format = 2;           // ND. Every format has the plain layout here

    int64_t numel() const;
    bool is_contiguous() const;

    aclsimAccess as_access(int64_t element_size, aclsimAccessMode mode) const {
        return {storage + offset * element_size,
                storage + storage_elements * element_size,
                element_size,
                std::ssize(sizes),
                sizes.data(),
                strides.data(),
                mode};
    }
};

using TensorListDescriptor = std::vector<TensorDescriptor *>;
using ScalarListDescriptor = std::vector<c10::Scalar *>;

struct DataType {
    const char *name;
    c10::ScalarType in_aten;  // uint8 for a type that ATen cannot compute with
    int per_byte = 1;         // above 1 if several elements share a byte
};

// These two throw NotModelled.
const DataType &data_type(int acl_type);
inline c10::ScalarType scalar_type(int acl_type) { return data_type(acl_type).in_aten; }
int acl_type_of(c10::ScalarType type);

std::string format_name(int format);
bool is_private_format(int format);

// The same memory as bytes: the axis that is contiguous shrinks.
TensorDescriptor packed(TensorDescriptor tensor);

// A tensor that `sim.dtype` and `sim.format` can ask for what ATen has no word for.
struct DescribedTensor : c10::TensorImpl {
    using TensorImpl::TensorImpl;
    int acl_type = 0, format = 0;
};

}  // namespace aclsim
