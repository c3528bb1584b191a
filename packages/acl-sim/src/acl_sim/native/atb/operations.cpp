// ATB's operations. Each hands its tensors to a row of operators/serving/atb.py.
#include <cstdio>
#include <functional>
#include <initializer_list>
#include <stdexcept>
#include <vector>

#include "aclsim.h"
#include "atb/abi.h"

using Descriptor = const void *;

extern "C" {
const char *aclGetRecentErrMsg();
size_t aclDataTypeSize(int type);
Descriptor aclCreateTensor(const int64_t *sizes, uint64_t rank, int type, const int64_t *strides,
                           int64_t offset, int format, const int64_t *storage_sizes,
                           uint64_t storage_rank, void *storage);
Descriptor aclCreateIntArray(const int64_t *values, uint64_t size);
int aclDestroyTensor(Descriptor tensor);
int aclDestroyIntArray(Descriptor array);
int aclDestroyAclOpExecutor(void *executor);
int aclsimExecute(void *workspace, uint64_t size, void *executor, void *stream);

int atbLinearGetWorkspaceSize(Descriptor x, Descriptor weight, bool transpose_a, bool transpose_b,
                              Descriptor accumulator, uint64_t *, void **);
int atbRopeGetWorkspaceSize(Descriptor query, Descriptor key, Descriptor cos, Descriptor sin,
                            int64_t coefficient, Descriptor query_out, Descriptor key_out,
                            uint64_t *, void **);
int atbReshapeAndCacheGetWorkspaceSize(Descriptor key, Descriptor value, Descriptor slots,
                                       Descriptor key_cache, Descriptor value_cache, uint64_t *,
                                       void **);
int atbPagedAttentionGetWorkspaceSize(Descriptor query, Descriptor key_cache,
                                      Descriptor value_cache, Descriptor block_table,
                                      Descriptor context_lengths, Descriptor mask,
                                      Descriptor query_lengths, int64_t heads, int64_t kv_heads,
                                      double scale, Descriptor out, uint64_t *, void **);
int atbSelfAttentionGetWorkspaceSize(Descriptor query, Descriptor key, Descriptor value,
                                     Descriptor mask, Descriptor lengths, int64_t heads,
                                     int64_t kv_heads, double scale, Descriptor out, uint64_t *,
                                     void **);
}

namespace atb {
namespace {

constexpr int ACL_INT32 = 3;
constexpr int MASK_TYPE_NORM = 1, MASK_TYPE_SPEC = 3, CALC_TYPE_SPEC = 1, PA_ENCODER = 3;

struct NotModelled : std::runtime_error {
    using runtime_error::runtime_error;
};

struct Setting {
    const char *name;
    bool is_modelled;
};

void require_modelled(std::initializer_list<Setting> settings) {
    for (const auto &[name, is_modelled] : settings) {
        if (!is_modelled) throw NotModelled(std::string(" with this ") + name);
    }
}

uint64_t element_count(const TensorDesc &desc) {
    uint64_t count = 1;
    for (uint64_t axis = 0; axis < desc.rank; ++axis) count *= desc.dims[axis];
    return count;
}

// The descriptors of one call, and the executor that its row makes of them.
class Plan {
public:
    explicit Plan(const VariantPack &pack) : pack_(pack) {}
    Plan(const Plan &) = delete;
    ~Plan() {
        for (Descriptor each : tensors_) aclDestroyTensor(each);
        for (Descriptor each : arrays_) aclDestroyIntArray(each);
    }

    Descriptor input(size_t index) { return describe(pack_.inputs[index]); }
    Descriptor output(size_t index) { return describe(pack_.outputs[index]); }

    // ATB reads these on the host, for its tiling, so a captured graph keeps their values.
    Descriptor lengths(size_t index) {
        const Tensor &tensor = pack_.inputs[index];
        if (!tensor.host_data || tensor.desc.dtype != ACL_INT32) {
            throw NotModelled(" with lengths that are not int32 on the host");
        }
        const auto *first = static_cast<const int32_t *>(tensor.host_data);
        const std::vector<int64_t> values(first, first + element_count(tensor.desc));
        return arrays_.emplace_back(aclCreateIntArray(values.data(), values.size()));
    }

    template <typename Row, typename... Arguments>
    int with(Row row, Arguments... arguments) {
        return row(arguments..., &workspace_size, &executor);
    }

    uint64_t workspace_size = 0;
    void *executor = nullptr;

private:
    Descriptor describe(const Tensor &tensor) {
        if (tensor.host_data) throw NotModelled(" with an operand on the host");
        const auto &[type, format, sizes, rank] = tensor.desc;
        return tensors_.emplace_back(aclCreateTensor(sizes, rank, type, nullptr, 0, format, sizes,
                                                     rank, tensor.device_data));
    }

    const VariantPack &pack_;
    std::vector<Descriptor> tensors_, arrays_;
};

class RowOperation : public Operation {
public:
    using Planner = std::function<int(Plan &)>;

    RowOperation(const char *name, uint32_t inputs, uint32_t outputs, Planner planner)
        : name_(name), inputs_(inputs), outputs_(outputs), planner_(std::move(planner)) {}

    std::string GetName() const override { return name_; }
    uint32_t GetInputNum() const override { return inputs_; }
    uint32_t GetOutputNum() const override { return outputs_; }

    Status InferShape(const SVector<TensorDesc> &, SVector<TensorDesc> &) const override {
        return logged(aclsimNotModelled("atb::Operation::InferShape"), ERROR_INVALID_PARAM);
    }

    Status Setup(const VariantPack &pack, uint64_t &workspace_size, Context *) override {
        Plan plan(pack);
        if (const Status status = fill(plan)) return status;
        workspace_size = plan.workspace_size;
        return aclDestroyAclOpExecutor(plan.executor);
    }

    Status Execute(const VariantPack &pack, uint8_t *workspace, uint64_t size,
                   Context *context) override {
        Plan plan(pack);
        if (const Status status = fill(plan)) return status;
        return logged(aclsimExecute(workspace, size, plan.executor, context->GetExecuteStream()),
                      ERROR_RT_FAIL);
    }

private:
    Status fill(Plan &plan) const {
        try {
            return logged(planner_(plan), ERROR_INVALID_PARAM);
        } catch (const NotModelled &form) {
            const std::string what = std::string("ATB's ") + name_ + form.what();
            return logged(aclsimNotModelled(what.c_str()), ERROR_INVALID_PARAM);
        }
    }

    // torch_npu says only "setup failed", and drops the status of most launches.
    static Status logged(int acl_status, Status failure) {
        if (acl_status == 0) return NO_ERROR;
        const char *reason = aclGetRecentErrMsg();
        std::fprintf(stderr, "%s\n", reason ? reason : "acl-sim: an ATB operation failed");
        return failure;
    }

    const char *name_;
    uint32_t inputs_, outputs_;
    Planner planner_;
};

class StreamContext : public Context {
public:
    Status SetExecuteStream(void *stream) override {
        stream_ = stream;
        return NO_ERROR;
    }
    void *GetExecuteStream() const override { return stream_; }
    Status SetAsyncTilingCopyStatus(bool enable) override {
        if (!enable) return NO_ERROR;
        aclsimNotModelled("atb::Context::SetAsyncTilingCopyStatus");
        return ERROR_INVALID_PARAM;
    }
    bool GetAsyncTilingCopyStatus() const override { return false; }

private:
    void *stream_ = nullptr;
};

Operation *operation_for(const infer::LinearParam &param) {
    return new RowOperation("LinearOperation", 3, 1, [param](Plan &plan) {
        require_modelled({{"enAccum", param.enAccum}, {"hasBias", !param.hasBias}});
        return plan.with(atbLinearGetWorkspaceSize, plan.input(0), plan.input(1), param.transposeA,
                         param.transposeB, plan.output(0));
    });
}

Operation *operation_for(const infer::RopeParam &param) {
    return new RowOperation("RopeOperation", 5, 2, [param](Plan &plan) {
        require_modelled({{"cosFormat", param.cosFormat == 0}});
        // The fifth input splits the tokens into sequences, and each token has its own angles.
        return plan.with(atbRopeGetWorkspaceSize, plan.input(0), plan.input(1), plan.input(2),
                         plan.input(3), param.rotaryCoeff, plan.output(0), plan.output(1));
    });
}

Operation *operation_for(const infer::ReshapeAndCacheParam &param) {
    return new RowOperation("ReshapeAndCacheOperation", 5, 2, [param](Plan &plan) {
        require_modelled(
            {{"compressType", param.compressType == 0}, {"kvCacheCfg", param.kvCacheCfg == 0}});
        return plan.with(atbReshapeAndCacheGetWorkspaceSize, plan.input(0), plan.input(1),
                         plan.input(4), plan.output(0), plan.output(1));
    });
}

Operation *operation_for(const infer::PagedAttentionParam &param) {
    const bool has_chunks = param.calcType == CALC_TYPE_SPEC;
    return new RowOperation("PagedAttentionOperation", has_chunks ? 7 : 5, 1, [=](Plan &plan) {
        require_modelled({{"maskType", param.maskType == (has_chunks ? MASK_TYPE_SPEC : 0)},
                          {"batchRunStatusEnable", !param.batchRunStatusEnable},
                          {"quantType", param.quantType == 0},
                          {"compressType", param.compressType == 0},
                          {"scaleType", param.scaleType == 0},
                          {"inputLayout", param.inputLayout == 0},
                          {"mlaVHeadSize", param.mlaVHeadSize == 0}});
        return plan.with(atbPagedAttentionGetWorkspaceSize, plan.input(0), plan.input(1),
                         plan.input(2), plan.input(3), plan.lengths(4),
                         has_chunks ? plan.input(5) : nullptr,
                         has_chunks ? plan.lengths(6) : nullptr, param.headNum, param.kvHeadNum,
                         param.qkScale, plan.output(0));
    });
}

Operation *operation_for(const infer::SelfAttentionParam &param) {
    // kernelType only asks for float32 scores, which they always are.
    const bool has_mask = param.maskType == MASK_TYPE_NORM;
    return new RowOperation("SelfAttentionOperation", has_mask ? 5 : 4, 1, [=](Plan &plan) {
        require_modelled({{"calcType", param.calcType == PA_ENCODER},
                          {"maskType", has_mask || param.maskType == 0},
                          {"isTriuMask", param.isTriuMask == 0},
                          {"batchRunStatusEnable", !param.batchRunStatusEnable},
                          {"quantType", param.quantType == 0},
                          {"clampType", param.clampType == 0},
                          {"scaleType", param.scaleType == 0},
                          {"inputLayout", param.inputLayout == 0},
                          {"mlaVHeadSize", param.mlaVHeadSize == 0},
                          {"windowSize", param.windowSize == 0}});
        return plan.with(atbSelfAttentionGetWorkspaceSize, plan.input(0), plan.input(1),
                         plan.input(2), has_mask ? plan.input(3) : nullptr,
                         plan.lengths(has_mask ? 4 : 3), param.headNum, param.kvHeadNum,
                         param.qScale * param.qkScale, plan.output(0));
    });
}

Operation *unmodelled(const char *name) {
    return new RowOperation(name, 0, 0, [](Plan &) -> int { throw NotModelled(""); });
}

Operation *operation_for(const infer::ElewiseParam &) { return unmodelled("ElewiseOperation"); }
Operation *operation_for(const infer::RmsNormParam &) { return unmodelled("RmsNormOperation"); }
Operation *operation_for(const infer::GroupTopkParam &) { return unmodelled("GroupTopkOperation"); }

}  // namespace

template <typename Param>
Status CreateOperation(const Param &param, Operation **operation) {
    *operation = operation_for(param);
    return NO_ERROR;
}

template Status CreateOperation(const infer::LinearParam &, Operation **);
template Status CreateOperation(const infer::RopeParam &, Operation **);
template Status CreateOperation(const infer::ReshapeAndCacheParam &, Operation **);
template Status CreateOperation(const infer::PagedAttentionParam &, Operation **);
template Status CreateOperation(const infer::SelfAttentionParam &, Operation **);
template Status CreateOperation(const infer::ElewiseParam &, Operation **);
template Status CreateOperation(const infer::RmsNormParam &, Operation **);
template Status CreateOperation(const infer::GroupTopkParam &, Operation **);

Status DestroyOperation(Operation *operation) {
    delete operation;
    return NO_ERROR;
}

Status CreateContext(Context **context) {
    *context = new StreamContext;
    return NO_ERROR;
}

Status DestroyContext(Context *context) {
    delete context;
    return NO_ERROR;
}

uint64_t Utils::GetTensorSize(const Tensor &tensor) {
    return element_count(tensor.desc) * aclDataTypeSize(tensor.desc.dtype);
}

}  // namespace atb
