// What a card checks when a call is planned.
#include <torch/library.h>

#include <set>
#include <span>

#include "call.h"
#include "code.h"
#include "errors.h"
#include "plain_cpu.h"
#include "shapes_only/mode.h"

namespace aclsim {
namespace {

bool is_lenient() {
    static const char *const setting = std::getenv("ACL_SIM_LENIENT");
    return setting && *setting == '1';
}

void warn_once(const std::string &message) {
    static std::mutex &mutex = *new std::mutex;
    static auto &warned = *new std::set<std::string>;
    const std::lock_guard lock(mutex);
    if (!warned.insert(message).second) return;
    std::fprintf(stderr, "acl-sim: warning: %s\n", message.c_str());
}

TORCH_LIBRARY_FRAGMENT(aclsim, library) {
    library.def(torch::schema("warn(str message) -> ()", c10::AliasAnalysisKind::CONSERVATIVE),
                warn_once);
}

[[noreturn]] void refuse(const View &view, const std::string &given, const std::string &allowed) {
    throw Refusal(ACLNN_ERR_PARAM_INVALID,
                  c10::str(view.parameter->name, " ", given, ", but Ascend", family_name(),
                           " takes ", allowed));
}

std::string dtype_names(uint64_t dtypes) {
    std::vector<std::string> names;
    for (int code = 0; code < 64; ++code) {
        if (dtypes >> code & 1) names.push_back(data_type(code).name);
    }
    return c10::Join(", ", names);
}

void check_limits(const View &view, const aclsimLimits &limits) {
    const TensorDescriptor &tensor = view.descriptor;
    const size_t rank = tensor.sizes.size();
    // torch_npu passes an empty tensor, of any type, for many an argument that is absent.
    if (limits.dtypes && !(limits.dtypes >> tensor.acl_type & 1) && tensor.numel() > 0) {
        refuse(view, c10::str("is ", data_type(tensor.acl_type).name), dtype_names(limits.dtypes));
    }
    if (limits.max_rank && rank > limits.max_rank && tensor.numel() > 0) {
        refuse(view, c10::str("has ", rank, " dimensions"), c10::str("at most ", +limits.max_rank));
    }
    if (limits.max_strided_rank && rank > limits.max_strided_rank && tensor.numel() > 0 &&
        !tensor.is_contiguous()) {
        refuse(view, c10::str("is a strided view of ", rank, " dimensions"),
               c10::str("at most ", +limits.max_strided_rank));
    }
    if (limits.refuses_private_formats && is_private_format(tensor.format)) {
        refuse(view, "has the format " + format_name(tensor.format), "no private format");
    }
}

// A rule sees a tensor's shape, strides, type and format. Its values do not exist yet.
at::Tensor without_data(const View &view) {
    c10::Storage storage(c10::Storage::use_byte_size_t(), 0, c10::DataPtr(nullptr, c10::kMeta));
    auto tensor = c10::make_intrusive<DescribedTensor>(std::move(storage),
                                                       c10::DispatchKeySet(c10::DispatchKey::Meta),
                                                       c10::scalarTypeToTypeMeta(view.type));
    tensor->set_sizes_and_strides(view.descriptor.sizes, view.descriptor.strides, 0);
    tensor->acl_type = view.descriptor.acl_type;
    tensor->format = view.descriptor.format;
    return at::Tensor(std::move(tensor));
}

// Returns false for a refusal that --lenient lets pass.
template <typename Check>
bool enforce(const aclsimRow &row, Check &&check) {
    try {
        check();
        return true;
    } catch (const Refusal &refusal) {
        if (!is_lenient()) throw;
        if (is_shapes_only())
            aclsimNote(ACLSIM_NOTE_REFUSED, row.name, aclsimCallSite(), refusal.what());
        warn_once(c10::str("a card would refuse ", row.name, ": ", refusal.what()));
        return false;
    }
}

void judge(const Call &call) {
    aclsimRow &row = call.row;
    bool is_legal = enforce(row, [&, chip = family()] {
        for (const View &view : call.views) check_limits(view, view.parameter->limits[chip]);
    });
    const PlainCpuScope scope;
    Tensors tensors;
    for (const View &view : call.views) tensors.push_back(without_data(view));
    for (aclsimCode &rule : std::span(row.rules, row.rule_count)) {
        torch::jit::Stack stack = call.stack(tensors);
        is_legal &= enforce(row, [&] { Code::of(rule, row.name).run(stack); });
    }
    if (is_legal && row.shape_error) enforce(row, [&] { check_by_inference(call); });
}

}  // namespace

void check_rules(const Call &call) {
    // A compiled operator's rules may read its constants, and a user's may read anything.
    if (!call.row.shape_error) return judge(call);
    const uint64_t fingerprint = fingerprint_of(call);
    if (was_accepted(fingerprint)) return;
    judge(call);
    remember_accepted(fingerprint);
}

}  // namespace aclsim
