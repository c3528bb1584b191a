// The descriptors in which callers pass tensors, scalars and lists to an aclnn operator.
#pragma once

#include <ATen/core/ivalue.h>
#include <c10/util/DimVector.h>

namespace aclsim {

// It keeps no format: all formats have the plain layout here.
struct TensorDescriptor {
    c10::DimVector sizes, strides;
    int acl_type;
    char *storage;
    int64_t offset, storage_elements;
    bool is_on_host = false;  // a constant of an aclop call, which is read at once
};

using TensorListDescriptor = std::vector<TensorDescriptor *>;
using ScalarListDescriptor = std::vector<c10::Scalar *>;

// Throws std::invalid_argument for what is not modelled.
c10::ScalarType scalar_type(int acl_type);

}  // namespace aclsim
