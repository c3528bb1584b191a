#include "binding/python/interpreter.hpp"

#include <unistd.h>

#include <map>

namespace rocshmem4py {
namespace {

std::map<Cause, PyObject *> classes;

// During shutdown, Python ends a thread that asks for the GIL by unwinding it. That would abort
// the process from the first destructor, so the unwinding stops here for good.
struct UnwindStop {
    ~UnwindStop() {
        while (armed) pause();
    }
    bool armed = true;
};

unsigned long main_thread = 0;

}  // namespace

std::string repr(PyObject *object) {
    const Reference text = own(PyObject_Repr(object));
    const char *characters = PyUnicode_AsUTF8(text.get());
    if (!characters) throw PythonError();
    return characters;
}

void add_exception_classes(PyObject *module) {
    const auto add = [module](const char *name, PyObject *bases, const char *doc) {
        const std::string qualified = text("rocshmem4py.", name);
        PyObject *type = PyErr_NewExceptionWithDoc(qualified.c_str(), doc, bases, nullptr);
        if (PyModule_AddObjectRef(module, name, type) != 0) throw PythonError();
        return type;
    };
    PyObject *base = add("RocshmemError", PyExc_RuntimeError, "The base of this library's errors.");
    const Reference argument = own(PyTuple_Pack(2, base, PyExc_ValueError));
    classes = {
        {Cause::runtime, base},
        {Cause::state, add("StateError", base, "The job is not in a state that allows the call.")},
        {Cause::rank, add("RankError", argument.get(), "No such PE or team.")},
        {Cause::address,
         add("AddressError", argument.get(), "Memory is foreign, freed, too short or misaligned.")},
        {Cause::heap, add("AllocationError", base, "The symmetric heap cannot meet the request.")},
        {Cause::mismatch, add("MismatchError", base, "PEs disagree on a collective call.")},
        {Cause::peer, add("PeerError", base, "A PE has dropped out of the job.")},
        {Cause::type, PyExc_TypeError},
        {Cause::value, PyExc_ValueError},
        {Cause::overflow, PyExc_OverflowError},
        {Cause::timeout, PyExc_TimeoutError},
        {Cause::unsupported, PyExc_NotImplementedError},
    };

    const Reference threading = own(PyImport_ImportModule("threading"));
    const Reference thread = own(PyObject_CallMethod(threading.get(), "main_thread", nullptr));
    main_thread = PyLong_AsUnsignedLong(own(PyObject_GetAttrString(thread.get(), "ident")).get());
}

void set_python_error(const Error &error) { PyErr_SetString(classes[error.cause], error.what()); }

void check_signals() {
    if (PyThread_get_thread_ident() != main_thread) return;
    const PyGILState_STATE state = PyGILState_Ensure();
    const int status = PyErr_CheckSignals();
    PyGILState_Release(state);
    if (status != 0) throw PythonError();
}

void restore_thread(PyThreadState *state) {
    UnwindStop stop;
    PyEval_RestoreThread(state);
    stop.armed = false;
}

}  // namespace rocshmem4py
