// The older, compiled operator interface. Only changes of format are modelled.
#include <string_view>
#include <vector>

#include "entry.h"

namespace aclsim {
namespace {

struct TensorDescription {
    int type, format;
    std::vector<int64_t> sizes;
};

struct DataBuffer {
    void *data;
    size_t size;
};

}  // namespace

ACL_API int aclrtMemcpyAsync(void *, size_t, const void *, size_t, int, void *);

// A private format keeps the plain layout here, followed by its padding, so a change is a copy.
ACL_API int aclopCompileAndExecute(const char *op_type, int input_count, void **input_list,
                                   void **source_list, int, void **output_list, void **target_list,
                                   const void *, int, int, const char *, void *stream) {
    const auto type = [](void **list) { return static_cast<TensorDescription *>(list[0])->type; };
    const bool changes_format = std::string_view(op_type) == "Identity" && input_count == 1 &&
                                type(input_list) == type(output_list);
    if (!changes_format) {
        return aclsimNotModelled(text("the compiled (aclop) operator ", op_type).c_str());
    }
    const auto &from = *static_cast<DataBuffer *>(source_list[0]);
    const auto &to = *static_cast<DataBuffer *>(target_list[0]);
    const size_t size = std::min(from.size, to.size);
    return aclrtMemcpyAsync(to.data, size, from.data, size, ACL_MEMCPY_DEFAULT, stream);
}

ACL_API int aclopCompileAndExecuteV2(const char *op_type, ...) {
    return aclsimNotModelled(text("the compiled (aclop) operator ", op_type).c_str());
}

ACL_API void *aclCreateTensorDesc(int type, int rank, const int64_t *sizes, int format) {
    return new TensorDescription{type, format, {sizes, sizes + rank}};
}

ACL_API void aclDestroyTensorDesc(const void *tensor) {
    delete static_cast<const TensorDescription *>(tensor);
}

ACL_API int aclGetTensorDescType(const void *tensor) {
    return static_cast<const TensorDescription *>(tensor)->type;
}

ACL_API int aclGetTensorDescFormat(const void *tensor) {
    return static_cast<const TensorDescription *>(tensor)->format;
}

ACL_API size_t aclGetTensorDescNumDims(const void *tensor) {
    return static_cast<const TensorDescription *>(tensor)->sizes.size();
}

ACL_API int aclGetTensorDescDimV2(const void *tensor, size_t axis, int64_t *size) {
    return enter(__func__, [&] {
        output(size) = static_cast<const TensorDescription *>(tensor)->sizes.at(axis);
    });
}

ACL_API void *aclCreateDataBuffer(void *data, size_t size) { return new DataBuffer{data, size}; }

ACL_API int aclDestroyDataBuffer(const void *buffer) {
    delete static_cast<const DataBuffer *>(buffer);
    return ACL_SUCCESS;
}

ACL_API void *aclopCreateAttr() { return new char; }

ACL_API void aclopDestroyAttr(const void *attributes) {
    delete static_cast<const char *>(attributes);
}

// No modelled operator depends on these settings.
#define UNREAD_SETTING(name) \
    ACL_API int name(...) { return ACL_SUCCESS; }

UNREAD_SETTING(aclSetTensorDescName)
UNREAD_SETTING(aclSetTensorFormat)
UNREAD_SETTING(aclSetTensorPlaceMent)
UNREAD_SETTING(aclSetTensorShape)
UNREAD_SETTING(aclopSetAttrBool)
UNREAD_SETTING(aclopSetAttrDataType)
UNREAD_SETTING(aclopSetAttrFloat)
UNREAD_SETTING(aclopSetAttrInt)
UNREAD_SETTING(aclopSetAttrListBool)
UNREAD_SETTING(aclopSetAttrListFloat)
UNREAD_SETTING(aclopSetAttrListInt)
UNREAD_SETTING(aclopSetAttrListListInt)
UNREAD_SETTING(aclopSetAttrString)

}  // namespace aclsim
