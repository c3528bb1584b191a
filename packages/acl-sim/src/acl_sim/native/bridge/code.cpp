#include "code.h"

#include <torch/library.h>

#include <atomic>

#include "shapes_only/mode.h"

namespace aclsim {
namespace {

const DescribedTensor *described(const at::Tensor &tensor) {
    return dynamic_cast<const DescribedTensor *>(tensor.unsafeGetTensorImpl());
}

// operators/row/sim.py documents these.
TORCH_LIBRARY_FRAGMENT(aclsim, library) {
    library.def("chip() -> str", [] { return std::string(family_name()); });
    library.def("is_shapes_only() -> bool", [] { return is_shapes_only(); });
    library.def("dtype(Tensor tensor) -> str", [](const at::Tensor &tensor) {
        const DescribedTensor *given = described(tensor);
        return std::string(
            data_type(given ? given->acl_type : acl_type_of(tensor.scalar_type())).name);
    });
    library.def("is_same_view(Tensor one, Tensor other) -> bool",
                [](const at::Tensor &one, const at::Tensor &other) {
                    return one.const_data_ptr() == other.const_data_ptr() &&
                           one.sizes() == other.sizes() && one.strides() == other.strides();
                });
    library.def("format(Tensor tensor) -> str", [](const at::Tensor &tensor) {
        const DescribedTensor *given = described(tensor);
        return given ? format_name(given->format) : "ND";
    });
}

}  // namespace

// Two threads may both compile it. A lock could deadlock with the GIL.
const Code &Code::of(aclsimCode &source, const char *name) {
    const std::atomic_ref compiled(source.compiled);
    if (!compiled.load(std::memory_order_acquire)) {
        auto code = source.script ? compile_script(source.script, name)
                                  : find_python_function(source.python_name);
        compiled.store(code.release(), std::memory_order_release);
    }
    return *static_cast<Code *>(compiled.load(std::memory_order_acquire));
}

}  // namespace aclsim
