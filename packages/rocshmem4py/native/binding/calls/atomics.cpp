// The 69 atomics: each operation below, for each type that offers its family.
#include <utility>

#include "binding/job/job.hpp"
#include "binding/python/fastcall.hpp"
#include "binding/python/words.hpp"

namespace rocshmem4py {
namespace {

struct Operation {
    const char *name;
    AtomicOp op;
    bool fetches;
    Family family;
    const char *action;
};

constexpr Operation kOperations[] = {
    {"fetch", AtomicOp::fetch, true, kReads, "read"},
    {"set", AtomicOp::swap, false, kSets, "store value in"},
    {"swap", AtomicOp::swap, true, kReads, "store value in"},
    {"compare_swap", AtomicOp::compare_swap, true, kCounts, "replace cond with value in"},
    {"fetch_add", AtomicOp::add, true, kCounts, "add value to"},
    {"add", AtomicOp::add, false, kAdds, "add value to"},
    {"fetch_inc", AtomicOp::inc, true, kCounts, "add one to"},
    {"inc", AtomicOp::inc, false, kAdds, "add one to"},
    {"fetch_and", AtomicOp::bit_and, true, kBitwise, "AND value into"},
    {"and", AtomicOp::bit_and, false, kBitwise, "AND value into"},
    {"fetch_or", AtomicOp::bit_or, true, kBitwise, "OR value into"},
    {"or", AtomicOp::bit_or, false, kBitwise, "OR value into"},
    {"fetch_xor", AtomicOp::bit_xor, true, kBitwise, "XOR value into"},
    {"xor", AtomicOp::bit_xor, false, kBitwise, "XOR value into"},
};

// By the number of operands between dest and pe.
constexpr Parameters kNoOperand{{"dest", "pe"}, 2};
constexpr Parameters kOneOperand{{"dest", "value", "pe"}, 3};
constexpr Parameters kTwoOperands{{"dest", "cond", "value", "pe"}, 4};

constexpr int operands_of(AtomicOp op) {
    if (op == AtomicOp::fetch || op == AtomicOp::inc) return 0;
    return op == AtomicOp::compare_swap ? 2 : 1;
}

// Not a template, so that the 69 entry points share one copy of the checks.
__attribute__((noinline)) std::uint64_t perform(Atomic atomic, Element element,
                                                PyObject *dest_object, std::uint64_t value,
                                                std::uint64_t cond, PyObject *pe_object) {
    const Region dest(dest_object, "dest");
    const int pe = to_number<int>(pe_object, "pe");
    Job &job = Job::healthy();
    job.check_pe(pe);
    job.check_word(dest, element, atomic.op == AtomicOp::fetch ? Access::read : Access::write);
    ++job.stats.atomics;
    const WithoutGil released(job, !job.transport->direct);
    return job.transport->atomic(atomic, dest.address, value, cond, pe);
}

template <class T, AtomicType type, std::size_t row>
PyObject *call(PyObject *const *arguments) {
    constexpr Operation kOperation = kOperations[row];
    constexpr int kOperands = operands_of(kOperation.op);
    std::uint64_t cond = 0;
    std::uint64_t value = 1;
    if constexpr (kOperands == 2) cond = to_bits(to_number<T>(arguments[1], "cond"));
    if constexpr (kOperands >= 1) value = to_bits(to_number<T>(arguments[kOperands], "value"));
    constexpr Atomic kAtomic{kOperation.op, type, sizeof(T), kOperation.fetches};
    const long dest = small_natural(arguments[0]);
    const long pe = small_natural(arguments[kOperands + 1]);
    Job *job = Job::if_plainly_reaches(dest, sizeof(T), pe);
    std::uint64_t old = 0;
    if (job && dest % sizeof(T) == 0) {
        ++job->stats.atomics;
        old = job->transport->atomic(kAtomic, reinterpret_cast<void *>(dest), value, cond, pe);
    } else {
        old =
            perform(kAtomic, Element::of<T>(), arguments[0], value, cond, arguments[kOperands + 1]);
    }
    if constexpr (kOperation.fetches) return to_python(from_bits<T>(old));
    Py_RETURN_NONE;
}

void add_atomic(PyObject *module, const char *type, const Operation &operation,
                const Parameters &parameters, FastFunction function) {
    const char *result = operation.fetches ? " Returns what it held." : "";
    add_function(module, text("rocshmem_", type, "_atomic_", operation.name), parameters, function,
                 text("Atomically ", operation.action, " the ", type, " at dest on pe.", result));
}

template <class T, AtomicType type, unsigned families, std::size_t row>
void define_one(PyObject *module, const char *type_name) {
    constexpr Operation kOperation = kOperations[row];
    if constexpr ((families & kOperation.family) != 0) {
        constexpr int kOperands = operands_of(kOperation.op);
        constexpr const Parameters &kParameters = kOperands == 0   ? kNoOperand
                                                  : kOperands == 1 ? kOneOperand
                                                                   : kTwoOperands;
        add_atomic(module, type_name, kOperations[row], kParameters,
                   fastcall<kParameters, call<T, type, row>>);
    }
}

template <class T, AtomicType type, unsigned families, std::size_t... rows>
void define_type(PyObject *module, const char *type_name, std::index_sequence<rows...>) {
    (define_one<T, type, families, rows>(module, type_name), ...);
}

}  // namespace

void define_atomics(PyObject *module) {
    constexpr auto kRows = std::make_index_sequence<std::size(kOperations)>();
#define ROW(name, Type, families) \
    define_type<Type, AtomicType::name##_, families>(module, #name, kRows);
    ROCSHMEM4PY_ATOMIC_TYPES(ROW)
#undef ROW
}

}  // namespace rocshmem4py
