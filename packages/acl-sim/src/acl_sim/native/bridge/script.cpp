#include "script.h"

#include <torch/csrc/jit/api/compilation_unit.h>
#include <torch/csrc/jit/frontend/resolver.h>
#include <torch/csrc/jit/ir/constants.h>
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

Script::Script(const std::shared_ptr<torch::jit::Graph> &graph, const char *name)
    : code_(graph, name) {
    const torch::jit::Node *call = graph->outputs()[0]->node();
    const auto is_simple = [&](const torch::jit::Node *node) {
        return node == call ? node->kind().is_aten() : node->kind() == c10::prim::Constant;
    };
    const auto nodes = graph->nodes();
    if (!call->maybeSchema() || call->schema().is_vararg() || call->outputs().size() != 1 ||
        !std::all_of(nodes.begin(), nodes.end(), is_simple))
        return;
    only_call_ = call->getOperation();
    for (const torch::jit::Value *input : call->inputs()) {
        const auto constant = torch::jit::toIValue(input);
        operands_.push_back(constant ? Operand{{}, *constant} : Operand{input->offset(), {}});
    }
}

void Script::run(torch::jit::Stack &stack) const {
    if (!only_call_) return torch::jit::InterpreterState(code_).run(stack);
    for (const auto &[parameter, constant] : operands_) {
        stack.push_back(parameter ? stack[*parameter] : constant);
    }
    (*only_call_)(stack);
}

const Script &Script::of(aclsimRow &row) {
    if (void *compiled = __atomic_load_n(&row.compiled, __ATOMIC_ACQUIRE)) {
        return *static_cast<Script *>(compiled);
    }
    const std::lock_guard lock(compiling);
    // Never freed: an error inside an inlined function looks that function up.
    auto &unit = *new torch::jit::CompilationUnit;
    unit.define(std::nullopt, row.script, std::make_shared<Namespaces>(), nullptr);
    const auto graph = torch::jit::toGraphFunction(unit.get_function("kernel")).graph();
    torch::jit::Inline(*graph);
    auto *script = new Script(graph, row.name);
    __atomic_store_n(&row.compiled, script, __ATOMIC_RELEASE);
    used_names.append(row.name).append(" ");
    return *script;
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
        delete &Script::of(row);
        return nullptr;
    } catch (const std::exception &error) {
        return (message = error.what()).c_str();
    }
}

}  // namespace aclsim
