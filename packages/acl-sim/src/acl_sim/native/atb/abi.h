// The layouts and virtual tables through which torch_npu's libop_plugin_atb.so calls ATB.
#pragma once

#include <cstdint>
#include <string>

#pragma GCC visibility push(default)
namespace atb {

using Status = int32_t;
constexpr Status NO_ERROR = 0, ERROR_INVALID_PARAM = 1, ERROR_RT_FAIL = 4;

struct TensorDesc {
    int32_t dtype, format;
    int64_t dims[8];
    uint64_t rank;
};

struct Tensor {
    TensorDesc desc;
    void *device_data, *host_data;
    uint64_t size;
};

template <typename T>
struct SVector {
    size_t capacity, size;
    T storage[65];
    T *heap;

    const T &operator[](size_t index) const { return heap ? heap[index] : storage[index]; }
};

struct VariantPack {
    SVector<Tensor> inputs, outputs;
};

class Context {
public:
    virtual ~Context() = default;
    virtual Status SetExecuteStream(void *stream) = 0;
    virtual void *GetExecuteStream() const = 0;
    virtual Status SetAsyncTilingCopyStatus(bool enable) = 0;
    virtual bool GetAsyncTilingCopyStatus() const = 0;
};

class Operation {
public:
    virtual ~Operation() = default;
    virtual std::string GetName() const = 0;
    virtual Status InferShape(const SVector<TensorDesc> &, SVector<TensorDesc> &) const = 0;
    virtual uint32_t GetInputNum() const = 0;
    virtual uint32_t GetOutputNum() const = 0;
    virtual Status Setup(const VariantPack &, uint64_t &workspace_size, Context *) = 0;
    virtual Status Execute(const VariantPack &, uint8_t *workspace, uint64_t size, Context *) = 0;
};

// Each ends in reserved bytes, which are left out. An enumeration is 0 where it is not in use.
namespace infer {

struct LinearParam {
    bool transposeA, transposeB, hasBias;
    int32_t outDataType;
    bool enAccum;
};

struct RopeParam {
    int32_t rotaryCoeff, cosFormat;
};

struct ReshapeAndCacheParam {
    int32_t compressType, kvCacheCfg;
};

struct PagedAttentionParam {
    int32_t headNum;
    float qkScale;
    int32_t kvHeadNum, maskType;
    bool batchRunStatusEnable;
    int32_t quantType, outDataType;
    bool hasQuantOffset;
    int32_t compressType, calcType, scaleType, inputLayout;
    uint32_t mlaVHeadSize;
};

struct SelfAttentionParam {
    int32_t quantType, outDataType, headNum, kvHeadNum;
    float qScale, qkScale;
    bool batchRunStatusEnable;
    uint32_t isTriuMask;
    int32_t calcType, kernelType, clampType;
    float clampMin, clampMax;
    int32_t maskType, kvcacheCfg, scaleType, inputLayout;
    uint32_t mlaVHeadSize;
    int8_t cacheType;
    uint32_t windowSize;
};

struct ElewiseParam {};
struct RmsNormParam {};
struct GroupTopkParam {};

}  // namespace infer

struct Utils {
    static uint64_t GetTensorSize(const Tensor &tensor);
};

Status CreateContext(Context **context);
Status DestroyContext(Context *context);
template <typename Param>
[[gnu::visibility("default")]] Status CreateOperation(const Param &param, Operation **operation);
Status DestroyOperation(Operation *operation);

}  // namespace atb
#pragma GCC visibility pop
