#include "binding/python/fastcall.hpp"

#include <algorithm>
#include <cstring>

namespace rocshmem4py {
namespace {

std::string signature(const Parameters &parameters) {
    std::string joined;
    for (std::size_t at = 0; at < parameters.count(); ++at) {
        joined +=
            text(at ? ", " : "", parameters.names[at], at < parameters.required ? "" : "=None");
    }
    return text("(", joined, ")");
}

}  // namespace

std::array<PyObject *, kMaxParameters> arrange(const Parameters &parameters,
                                               PyObject *const *arguments, std::size_t given,
                                               PyObject *keywords) {
    const auto refuse = [&](const std::string &problem) {
        fail(Cause::type, problem, ": the call takes ", signature(parameters));
    };
    const std::size_t count = parameters.count();
    if (given > count) refuse("too many arguments");
    std::array<PyObject *, kMaxParameters> arranged{};
    std::copy_n(arguments, given, arranged.begin());

    for (Py_ssize_t index = 0; keywords && index < PyTuple_GET_SIZE(keywords); ++index) {
        PyObject *keyword = PyTuple_GET_ITEM(keywords, index);
        std::size_t at = 0;
        while (at < count && PyUnicode_CompareWithASCIIString(keyword, parameters.names[at])) ++at;
        if (at == count) refuse("unexpected argument " + repr(keyword));
        if (arranged[at]) refuse("repeated argument " + repr(keyword));
        arranged[at] = arguments[given + index];
    }
    for (std::size_t at = 0; at < count; ++at) {
        if (arranged[at]) continue;
        if (at < parameters.required) refuse(text("missing argument '", parameters.names[at], "'"));
        arranged[at] = Py_None;
    }
    return arranged;
}

PyObject *call_arranged(const Parameters &parameters, PyObject *(*body)(PyObject *const *),
                        PyObject *const *arguments, std::size_t given, PyObject *keywords) {
    return body(arrange(parameters, arguments, given, keywords).data());
}

void add_function(PyObject *module, const std::string &name, const Parameters &parameters,
                  FastFunction function, const std::string &doc) {
    // This form of docstring gives the function a signature for inspect and help.
    const std::string full_doc = text(name, signature(parameters), "\n--\n\n", doc);
    // CPython keeps pointing at the definition for as long as the process lives.
    auto *definition = new PyMethodDef[2]{
        {strdup(name.c_str()), reinterpret_cast<PyCFunction>(reinterpret_cast<void *>(function)),
         METH_FASTCALL | METH_KEYWORDS, strdup(full_doc.c_str())},
        {}};
    if (PyModule_AddFunctions(module, definition) != 0) throw PythonError();
}

}  // namespace rocshmem4py
