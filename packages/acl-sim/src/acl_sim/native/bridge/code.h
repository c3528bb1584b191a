// A row's body or rule, ready to run. Only script.cpp and python.cpp know in which language it is.
#pragma once

#include <ATen/core/stack.h>

#include "row.h"

namespace aclsim {

class Code {
public:
    // Compiled on first use.
    static const Code &of(aclsimCode &source, const char *name);

    virtual ~Code() = default;
    // Takes the row's parameters, and leaves its result on top. Throws Refusal or NotModelled if
    // the code asks for that, and otherwise an exception whose text is the cause alone.
    virtual void run(torch::jit::Stack &stack) const = 0;
};

std::unique_ptr<Code> compile_script(const char *script, const char *name);
std::unique_ptr<Code> find_python_function(const char *name);

}  // namespace aclsim
