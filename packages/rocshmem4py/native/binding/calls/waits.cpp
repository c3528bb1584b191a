// wait_until and test, on variables and on signals.
#include "binding/job/job.hpp"
#include "binding/python/fastcall.hpp"
#include "binding/python/words.hpp"

namespace rocshmem4py {
namespace {

constexpr const char *kComparisons[] = {"==", "!=", ">", ">=", "<", "<="};

int to_comparison(PyObject *object) {
    const int comparison = to_number<int>(object, "cmp");
    if (comparison < 0 || comparison >= static_cast<int>(std::size(kComparisons))) {
        fail(Cause::value, "cmp ", comparison, " is not one of the ROCSHMEM_CMP_ constants");
    }
    return comparison;
}

double to_timeout(PyObject *object) {
    if (object == Py_None) return INFINITY;
    const double seconds = to_number<double>(object, "timeout");
    if (!(seconds >= 0)) fail(Cause::value, "timeout must be None or at least 0, not ", seconds);
    return seconds;
}

// A comparison of a symmetric variable of this PE, from the arguments (address, cmp, value).
template <class T, AtomicType type>
struct Condition {
    Condition(PyObject *const *arguments, const char *name)
        : variable(arguments[0], name),
          comparison(to_comparison(arguments[1])),
          value(to_number<T>(arguments[2], "cmp_value")) {}

    Job &checked_job() const {
        Job &job = Job::healthy();
        job.check_word(variable, Element::of<T>(), Access::read);
        return job;
    }

    bool holds(Transport &transport) {
        constexpr Atomic kFetch{AtomicOp::fetch, type, sizeof(T), true};
        seen = from_bits<T>(transport.load(kFetch, variable.address));
        const bool outcomes[] = {seen == value, seen != value, seen > value,
                                 seen >= value, seen < value,  seen <= value};
        return outcomes[comparison];
    }

    bool test(Job &job) {
        const WithoutGil released(job, !job.transport->direct);
        return holds(*job.transport);
    }

    void wait(Job &job, double timeout) {
        ++job.stats.waits;
        if (job.transport->direct && holds(*job.transport)) return;
        const auto start = Backoff::Clock::now();
        const WithoutGil released(job);
        job.transport->wait([&] {
            if (holds(*job.transport)) return true;
            if (std::chrono::duration<double>(Backoff::Clock::now() - start).count() >= timeout) {
                fail(Cause::timeout, "PE ", job.transport->rank, " waited ", timeout, " s for ",
                     variable.name, " ", kComparisons[comparison], " ", value, ", and it is still ",
                     seen);
            }
            return false;
        });
    }

    const Region variable;
    const int comparison;
    const T value;
    T seen{};
};

using SignalCondition = Condition<std::uint64_t, AtomicType::uint64_>;

constexpr Parameters kWait{{"ivar", "cmp", "cmp_value", "timeout"}, 3};
constexpr Parameters kTest{{"ivar", "cmp", "cmp_value"}, 3};
constexpr Parameters kSignalWait{{"sig_addr", "cmp", "cmp_value", "timeout"}, 3};
constexpr Parameters kSignalWaitOnStream{{"sig_addr", "cmp", "cmp_value", "stream"}, 4};

template <class T, AtomicType type, const Parameters &parameters>
PyObject *wait_until(PyObject *const *arguments) {
    Condition<T, type> condition(arguments, parameters.names[0]);
    const double timeout = to_timeout(arguments[3]);
    condition.wait(condition.checked_job(), timeout);
    return to_python(condition.seen);
}

template <class T, AtomicType type>
PyObject *test(PyObject *const *arguments) {
    Condition<T, type> condition(arguments, "ivar");
    return PyBool_FromLong(condition.test(condition.checked_job()));
}

PyObject *signal_wait_until_on_stream(PyObject *const *arguments) {
    SignalCondition condition(arguments, "sig_addr");
    const Handle stream = to_number<Handle>(arguments[3], "stream");
    Job &job = condition.checked_job();
    if (Device *device = job.stream_device(stream)) {
        device->wait_on(stream, condition.variable.address, condition.comparison, condition.value);
    } else {
        condition.wait(job, INFINITY);
    }
    Py_RETURN_NONE;
}

template <class T, AtomicType type, unsigned families>
void define_type(PyObject *module, const std::string &name) {
    if constexpr ((families & kReads) != 0) {
        define<kWait, wait_until<T, type, kWait>>(
            module, "rocshmem_" + name + "_wait_until",
            "Wait until this PE's " + name +
                " at ivar meets the condition. Returns the value seen.");
        define<kTest, test<T, type>>(module, "rocshmem_" + name + "_test",
                                     "Whether this PE's " + name + " at ivar meets the condition.");
    }
}

}  // namespace

void define_waits(PyObject *module) {
#define ROW(name, Type, families) define_type<Type, AtomicType::name##_, families>(module, #name);
    ROCSHMEM4PY_ATOMIC_TYPES(ROW)
#undef ROW
    define<kSignalWait, wait_until<std::uint64_t, AtomicType::uint64_, kSignalWait>>(
        module, "rocshmem_signal_wait_until",
        "Wait until this PE's uint64 signal meets the condition. Returns the value seen.");
    define<kSignalWaitOnStream, signal_wait_until_on_stream>(
        module, "rocshmem_signal_wait_until_on_stream",
        "Hold the stream until this PE's uint64 signal meets the condition.");
}

}  // namespace rocshmem4py
