// The descriptors in which callers pass tensors, scalars and lists to an aclnn operator.
#pragma once

#include <ATen/core/ivalue.h>
#include <c10/util/DimVector.h>

namespace aclsim {

struct TensorDescriptor {
    c10::DimVector sizes, strides;
    int acl_type, format;
    char *storage;
    int64_t offset, storage_elements;
};

using TensorListDescriptor = std::vector<TensorDescriptor *>;
using ScalarListDescriptor = std::vector<c10::Scalar *>;

// These throw std::invalid_argument for what is not modelled.
c10::ScalarType scalar_type(int acl_type);
void require_plain_format(const TensorDescriptor &tensor);

}  // namespace aclsim
