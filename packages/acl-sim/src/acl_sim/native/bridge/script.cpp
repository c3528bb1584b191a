#include "script.h"

#include <torch/csrc/jit/api/compilation_unit.h>
#include <torch/csrc/jit/frontend/resolver.h>
#include <torch/csrc/jit/passes/inliner.h>

namespace aclsim {
namespace {

// Scripts know ATen as `torch`, and the operators of random.cpp as `sim`.
struct Namespaces : torch::jit::Resolver {
    std::shared_ptr<torch::jit::SugaredValue> resolveValue(
        const std::string &name, torch::jit::GraphFunction &,
        const torch::jit::SourceRange &) override {
        if (name != "torch" && name != "sim") return nullptr;
        return std::make_shared<torch::jit::BuiltinModule>(name == "torch" ? "aten" : "aclsim");
    }
};

std::mutex compiling;
std::string &used_names = *new std::string;

}  // namespace

const torch::jit::Code &code_of(aclsimRow &row) {
    if (void *compiled = __atomic_load_n(&row.compiled, __ATOMIC_ACQUIRE)) {
        return *static_cast<torch::jit::Code *>(compiled);
    }
    const std::lock_guard lock(compiling);
    // Never freed: an error inside an inlined function looks that function up.
    auto &unit = *new torch::jit::CompilationUnit;
    unit.define(std::nullopt, row.script, std::make_shared<Namespaces>(), nullptr);
    const auto graph = torch::jit::toGraphFunction(unit.get_function("kernel")).graph();
    torch::jit::Inline(*graph);
    auto *code = new torch::jit::Code(graph, row.name);
    __atomic_store_n(&row.compiled, code, __ATOMIC_RELEASE);
    used_names.append(row.name).append(" ");
    return *code;
}

// For tests of the table: the operators that this process has called, with spaces between.
extern "C" ACLSIM_API const char *aclsimUsedOperators() {
    static thread_local std::string copy;
    const std::lock_guard lock(compiling);
    return (copy = used_names).c_str();
}

// For tests of the table. Returns null, or why the script does not compile.
extern "C" ACLSIM_API const char *aclsimCompileError(const char *script) {
    static thread_local std::string message;
    try {
        aclsimRow row{"test", nullptr, 0, script, 0, nullptr};
        delete &code_of(row);
        return nullptr;
    } catch (const std::exception &error) {
        return (message = error.what()).c_str();
    }
}

}  // namespace aclsim
