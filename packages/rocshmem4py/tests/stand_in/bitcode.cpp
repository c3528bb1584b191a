// Stands for librocshmem_device_<arch>.bc: the C names of device/rocshmem_wrapper.cc, over a
// default context of the module's own. That is null until rocshmem_hipmodule_init has filled it in.
#define STAND_IN_DEVICE_PASS
#include <rocshmem/rocshmem.hpp>

extern "C" {

__device__ rocshmem::rocshmem_ctx_t ROCSHMEM_CTX_DEFAULT;

#define WRAP(Result, name, parameters, arguments)               \
    __device__ Result rocshmem_##name parameters {              \
        if (!ROCSHMEM_CTX_DEFAULT.ctx_opaque) __builtin_trap(); \
        return rocshmem::rocshmem_##name arguments;             \
    }
WRAP(int, my_pe, (), ())
WRAP(int, n_pes, (), ())
WRAP(void, quiet, (), ())
WRAP(void, barrier_all_wg, (), ())
WRAP(void, putmem_wg, (void *to, const void *from, std::size_t bytes, int pe),
     (to, from, bytes, pe))
WRAP(void, getmem_wg, (void *to, const void *from, std::size_t bytes, int pe),
     (to, from, bytes, pe))
WRAP(void, putmem_signal_wg,
     (void *to, const void *from, std::size_t bytes, std::uint64_t *signal, std::uint64_t value,
      int op, int pe),
     (to, from, bytes, signal, value, op, pe))
WRAP(void, uint64_wait_until, (std::uint64_t *word, int cmp, std::uint64_t value),
     (word, cmp, value))
}
