// Code in plain Python, for users' rows. operators/row/user.py registers each function with torch's
// dispatcher, which converts the arguments and takes the GIL.
#include <ATen/core/dispatch/Dispatcher.h>
#include <dlfcn.h>

#include "code.h"
#include "errors.h"

namespace aclsim {
namespace {

// The statuses that are not a card's code.
constexpr int64_t python_succeeded = 0, python_failed = -1, python_not_modelled = -2;

// The bridge also serves C programs, so it does not link Python.
template <typename Function>
Function *from_python(const char *name) {
    return reinterpret_cast<Function *>(dlsym(RTLD_DEFAULT, name));
}

void require_python() {
    static const auto is_initialised = from_python<int()>("Py_IsInitialized");
    if (!is_initialised || !is_initialised()) {
        throw std::runtime_error("its row is in Python, which this process is not running");
    }
}

class PythonFunction : public Code {
public:
    explicit PythonFunction(c10::OperatorHandle function) : function_(function) {}

    void run(torch::jit::Stack &stack) const override {
        require_python();
        function_.callBoxed(stack);
        const std::string message = torch::jit::pop(stack).toStringRef();
        const int64_t status = torch::jit::pop(stack).toInt();
        if (status == python_failed) throw std::runtime_error(message);
        if (status == python_not_modelled) throw NotModelled(message);
        if (status != python_succeeded) throw Refusal(status, message);
    }

private:
    c10::OperatorHandle function_;
};

}  // namespace

std::unique_ptr<Code> find_python_function(const char *name) {
    require_python();
    const int state = from_python<int()>("PyGILState_Ensure")();
    from_python<int(const char *)>("PyRun_SimpleString")(
        "__import__('importlib').import_module('acl_sim.operators.row.user').register()");
    from_python<void(int)>("PyGILState_Release")(state);
    const auto found = c10::Dispatcher::singleton().findSchema({name, ""});
    if (!found) throw std::runtime_error("its row could not be loaded: see the traceback above");
    return std::make_unique<PythonFunction>(*found);
}

}  // namespace aclsim
