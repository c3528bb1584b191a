// _Memory gives SymmetricBuffer the buffer protocol, which a Python class cannot offer before 3.12.
#include "binding/calls/heap.hpp"

// It needs Python.h before it.
#include <structmember.h>

namespace rocshmem4py {
namespace {

struct Memory {
    PyObject base;
    std::uintptr_t address;
    Py_ssize_t bytes;
    char freed;
    // Views may outlive the job, and must still point at mapped memory.
    std::shared_ptr<Job> *job;
};

Memory &memory(PyObject *self) { return *reinterpret_cast<Memory *>(self); }

bool in_running_job(const Memory &self) {
    return self.job && *self.job && *self.job == Job::share();
}

// Throws unless the memory may be handed out.
Job &checked_job(const Memory &self) {
    if (self.freed) fail(Cause::address, "the SymmetricBuffer was already freed");
    Job &job = Job::current();
    if (!in_running_job(self)) fail(Cause::state, "the SymmetricBuffer belongs to another job");
    job.check_local_range(reinterpret_cast<char *>(self.address), self.bytes, "ptr");
    return job;
}

int init(PyObject *self, PyObject *arguments, PyObject *) {
    Memory &made = memory(self);
    if (!PyArg_ParseTuple(arguments, "kn", &made.address, &made.bytes)) return -1;
    if (!made.job) made.job = new std::shared_ptr<Job>(Job::share());
    return 0;
}

void dealloc(PyObject *self) {
    PyTypeObject *type = Py_TYPE(self);
    delete memory(self).job;
    type->tp_free(self);
    Py_DECREF(type);
}

int get_buffer(PyObject *self, Py_buffer *view, int flags) {
    const Memory &source = memory(self);
    view->obj = nullptr;
    try {
        if (checked_job(source).device) {
            PyErr_SetString(PyExc_BufferError, "the SymmetricBuffer is in device memory");
            return -1;
        }
    } catch (const Error &error) {
        set_python_error(error);
        return -1;
    }
    return PyBuffer_FillInfo(view, self, reinterpret_cast<void *>(source.address), source.bytes, 0,
                             flags);
}

PyObject *check(PyObject *self, PyObject *) {
    try {
        checked_job(memory(self));
    } catch (const Error &error) {
        set_python_error(error);
        return nullptr;
    }
    Py_RETURN_NONE;
}

PyObject *get_outlived_job(PyObject *self, void *) {
    const Memory &source = memory(self);
    return PyBool_FromLong(source.job && *source.job && !in_running_job(source));
}

PyObject *get_on_device(PyObject *self, void *) {
    const Memory &source = memory(self);
    return PyBool_FromLong(source.job && *source.job && (*source.job)->device);
}

}  // namespace

void add_memory_type(PyObject *module) {
    static PyMemberDef members[] = {
        {"ptr", T_ULONG, offsetof(Memory, address), READONLY, "The address of the first byte."},
        {"nbytes", T_PYSSIZET, offsetof(Memory, bytes), READONLY, "The length in bytes."},
        {"_freed", T_BOOL, offsetof(Memory, freed), 0, nullptr},
        {}};
    static PyGetSetDef properties[] = {
        {"_outlived_job", get_outlived_job, nullptr, nullptr, nullptr},
        {"_on_device", get_on_device, nullptr, nullptr, nullptr},
        {}};
    static PyMethodDef methods[] = {{"_check", check, METH_NOARGS, nullptr}, {}};
    static PyType_Slot slots[] = {{Py_tp_init, reinterpret_cast<void *>(init)},
                                  {Py_tp_dealloc, reinterpret_cast<void *>(dealloc)},
                                  {Py_bf_getbuffer, reinterpret_cast<void *>(get_buffer)},
                                  {Py_tp_members, members},
                                  {Py_tp_getset, properties},
                                  {Py_tp_methods, methods},
                                  {}};
    static PyType_Spec spec{"rocshmem4py._core._Memory", sizeof(Memory), 0,
                            Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots};
    if (PyModule_AddObjectRef(module, "_Memory", own(PyType_FromSpec(&spec)).get()) != 0) {
        throw PythonError();
    }
}

}  // namespace rocshmem4py
