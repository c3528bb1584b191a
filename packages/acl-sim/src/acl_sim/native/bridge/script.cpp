// Code in TorchScript. Its interpreter is C++, so kernels never need the GIL.
#include <torch/csrc/jit/api/compilation_unit.h>
#include <torch/csrc/jit/frontend/resolver.h>
#include <torch/csrc/jit/ir/constants.h>
#include <torch/csrc/jit/ir/ir.h>
#include <torch/csrc/jit/passes/inliner.h>
#include <torch/csrc/jit/runtime/interpreter.h>
#include <torch/library.h>

#include "code.h"
#include "errors.h"

namespace aclsim {
namespace {

// Scripts know ATen as `torch` and as `aten`, and the bridge's own operators as `sim`.
struct Namespaces : torch::jit::Resolver {
    std::shared_ptr<torch::jit::SugaredValue> resolveValue(
        const std::string &name, torch::jit::GraphFunction &,
        const torch::jit::SourceRange &) override {
        if (name != "torch" && name != "aten" && name != "sim") return nullptr;
        return std::make_shared<torch::jit::BuiltinModule>(name == "sim" ? "aclsim" : "aten");
    }
};

// The interpreter turns every exception into text, so ours travel beside it.
thread_local std::exception_ptr *raised = nullptr;

template <typename Error>
void raise_through_interpreter(const Error &error) {
    if (raised) *raised = std::make_exception_ptr(error);
    throw error;
}

TORCH_LIBRARY_FRAGMENT(aclsim, library) {
    const auto with_effects = [](const char *schema) {
        return torch::schema(schema, c10::AliasAnalysisKind::CONSERVATIVE);
    };
    library.def(with_effects("refuse(str reason, int code=161002) -> ()"),
                [](const std::string &reason, int64_t code) {
                    raise_through_interpreter(Refusal(code, reason));
                });
    library.def("divisor(int number) -> int", [](int64_t number) {
        TORCH_CHECK(number != 0, "division by zero");
        return number;
    });
    library.def(with_effects("not_modelled(str what) -> ()"),
                [](const std::string &what) { raise_through_interpreter(NotModelled(what)); });
}

// The interpreter puts its own traceback before the cause.
std::string without_traceback(const std::string &message) {
    constexpr std::string_view mark = "Error: ";
    const size_t found = message.rfind(mark);
    if (found == message.npos) return message;
    const size_t start = found + mark.size();
    return message.substr(start, message.find('\n', start) - start);
}

// The interpreter's own remainder of integers ends the process if the divisor is zero.
void guard_remainders(torch::jit::Block &block) {
    const auto is_integer = [](torch::jit::Value *value) {
        return value->type() == c10::IntType::get();
    };
    for (torch::jit::Node *node : block.nodes()) {
        for (torch::jit::Block *inner : node->blocks()) guard_remainders(*inner);
        if (node->kind() != c10::aten::remainder ||
            !std::ranges::all_of(node->inputs(), is_integer))
            continue;
        const torch::jit::WithInsertPoint before(node);
        node->replaceInput(
            1, block.owningGraph()->insert(c10::Symbol::fromQualString("aclsim::divisor"),
                                           {node->input(1)}));
    }
}

class Script : public Code {
public:
    Script(const std::shared_ptr<torch::jit::Graph> &graph, const char *name) : code_(graph, name) {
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

    void run(torch::jit::Stack &stack) const override {
        if (!only_call_) return interpret(stack);
        for (const auto &[parameter, constant] : operands_) {
            stack.push_back(parameter ? stack[*parameter] : constant);
        }
        (*only_call_)(stack);
    }

private:
    // A parameter's place, or else a constant.
    struct Operand {
        std::optional<size_t> parameter;
        c10::IValue constant;
    };

    void interpret(torch::jit::Stack &stack) const {
        std::exception_ptr ours;
        raised = &ours;
        try {
            torch::jit::InterpreterState(code_).run(stack);
            raised = nullptr;
        } catch (const std::exception &error) {
            raised = nullptr;
            if (ours) std::rethrow_exception(ours);
            throw std::runtime_error(without_traceback(error.what()));
        }
    }

    torch::jit::Code code_;
    // Most scripts are one call, and starting the interpreter would cost more than a small one.
    mutable std::optional<torch::jit::Operation> only_call_;
    std::vector<Operand> operands_;
};

}  // namespace

std::unique_ptr<Code> compile_script(const char *script, const char *name) {
    // Never freed: an error inside an inlined function looks that function up.
    auto &unit = *new torch::jit::CompilationUnit;
    unit.define(std::nullopt, script, std::make_shared<Namespaces>(), nullptr);
    const auto graph = torch::jit::toGraphFunction(unit.get_function("kernel")).graph();
    torch::jit::Inline(*graph);
    guard_remainders(*graph->block());
    return std::make_unique<Script>(graph, name);
}

// For tests of the table. Returns null, or why the script does not compile.
extern "C" ACLSIM_API const char *aclsimCompileError(const char *script) {
    static thread_local std::string message;
    try {
        compile_script(script, "test");
        return nullptr;
    } catch (const std::exception &error) {
        message = error.what();
        return message.c_str();
    }
}

}  // namespace aclsim
