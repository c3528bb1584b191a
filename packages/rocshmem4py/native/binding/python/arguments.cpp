#include "binding/python/arguments.hpp"

#include <cstring>

namespace rocshmem4py {
namespace {

Reference attribute(PyObject *object, const char *name) {
    return own(PyObject_GetAttrString(object, name));
}

// Null if there is none. Any other error, such as that of a freed buffer, is passed on.
Reference optional_attribute(PyObject *object, const char *name) {
    Reference found(PyObject_GetAttrString(object, name));
    if (!found && !PyErr_ExceptionMatches(PyExc_AttributeError)) throw PythonError();
    PyErr_Clear();
    return found;
}

Reference call(PyObject *object, const char *method) {
    return own(PyObject_CallMethod(object, method, nullptr));
}

Reference item(PyObject *mapping, const char *key) {
    return own(PyMapping_GetItemString(mapping, key));
}

std::size_t number_at(PyObject *sequence, Py_ssize_t index, const char *name) {
    return to_number<std::size_t>(own(PySequence_GetItem(sequence, index)).get(), name);
}

bool has_length(PyObject *object) {
    const PyMappingMethods *mapping = Py_TYPE(object)->tp_as_mapping;
    return mapping && mapping->mp_length;
}

// From a format of the struct module. Big-endian and compound formats are of no known kind.
char kind_of_format(const char *format) {
    if (!format) return 'u';
    if (*format && std::strchr("@=<", *format)) ++format;
    if (std::strlen(format) != 1) return '?';
    if (std::strchr("bhilqn", *format)) return 'i';
    if (std::strchr("BHILQN", *format)) return 'u';
    return std::strchr("efd", *format) ? 'f' : '?';
}

char kind_of_torch_dtype(const std::string &dtype) {
    if (dtype.rfind("torch.int", 0) == 0) return 'i';
    if (dtype.rfind("torch.uint", 0) == 0) return 'u';
    const bool ieee =
        dtype == "torch.float16" || dtype == "torch.float32" || dtype == "torch.float64";
    return ieee ? 'f' : '?';
}

}  // namespace

void refuse_type(PyObject *object, const char *name, const char *wanted) {
    PyErr_Clear();
    fail(Cause::type, name, " must be ", wanted, ", not ", Py_TYPE(object)->tp_name);
}

void refuse_range(PyObject *object, const char *name, const std::string &range) {
    PyErr_Clear();
    // Python refuses to print an integer of thousands of digits.
    const bool printable = Reference(PyObject_Repr(object)) != nullptr;
    PyErr_Clear();
    fail(Cause::overflow, name, printable ? " " + repr(object) : "",
         " is out of range: it must be from ", range);
}

std::string Element::name() const {
    if (kind == '?') return text("non-numeric or unsupported ", bytes, "-byte");
    return text(kind == 'f' ? "float" : kind == 'i' ? "int" : "uint", bytes * 8);
}

void Region::ReleaseView::operator()(Py_buffer *view) const {
    PyBuffer_Release(view);
    delete view;
}

void Region::read_object(PyObject *object) {
    // NumPy's scalars are buffers too, and small arrays are indices too. Only arrays have a length.
    if (PyIndex_Check(object) && !has_length(object)) {
        address = reinterpret_cast<char *>(to_number<std::uintptr_t>(object, name));
        return;
    }
    if (PyObject_CheckBuffer(object)) return read_buffer(object);
    if (optional_attribute(object, "data_ptr")) return read_tensor(object);
    if (const Reference interface = optional_attribute(object, "__cuda_array_interface__")) {
        return read_device_array(interface.get());
    }
    refuse_type(object, name, "an address, a SymmetricBuffer, an array or a tensor");
}

void Region::read_buffer(PyObject *object) {
    view_.reset(new Py_buffer{});
    if (PyObject_GetBuffer(object, view_.get(), PyBUF_RECORDS_RO) != 0) {
        // A SymmetricBuffer on a GPU has the slot, and refuses to use it.
        if (!PyErr_ExceptionMatches(PyExc_BufferError)) throw PythonError();
        PyErr_Clear();
        const Reference interface = optional_attribute(object, "__cuda_array_interface__");
        if (!interface) refuse_type(object, name, "an object that can export its memory");
        return read_device_array(interface.get());
    }
    if (!PyBuffer_IsContiguous(view_.get(), 'C')) refuse_strides();
    if (view_->format && std::strcmp(view_->format, "O") == 0) {
        fail(Cause::type, name, " holds Python objects, which mean nothing to another process");
    }
    address = static_cast<char *>(view_->buf);
    bytes = view_->len;
    element = {kind_of_format(view_->format), static_cast<std::size_t>(view_->itemsize)};
    place = Place::host;
    read_only = view_->readonly;
}

void Region::read_tensor(PyObject *object) {
    if (call(object, "is_contiguous").get() != Py_True) refuse_strides();
    if (call(object, "is_conj").get() == Py_True || call(object, "is_neg").get() == Py_True) {
        fail(Cause::value, name, " is a lazy view, whose memory holds other values: clone it");
    }
    address =
        reinterpret_cast<char *>(to_number<std::uintptr_t>(call(object, "data_ptr").get(), name));
    element.bytes = to_number<std::size_t>(call(object, "element_size").get(), name);
    element.kind = kind_of_torch_dtype(repr(attribute(object, "dtype").get()));
    bytes = element.bytes * to_number<std::size_t>(call(object, "numel").get(), name);
    place = attribute(object, "is_cpu").get() == Py_True ? Place::host : Place::device;
}

void Region::read_device_array(PyObject *interface) {
    const Reference typestr = item(interface, "typestr");
    const char *type = PyUnicode_AsUTF8(typestr.get());
    if (!type) throw PythonError();
    if (std::strlen(type) < 3) fail(Cause::type, name, " has an invalid typestr");
    element = {std::strchr("iuf", type[1]) ? type[1] : '?', std::strtoul(type + 2, nullptr, 10)};

    const Reference shape = item(interface, "shape");
    const Reference strides = own(PyObject_CallMethod(interface, "get", "s", "strides"));
    bytes = element.bytes;
    for (Py_ssize_t axis = PySequence_Size(shape.get()); axis-- > 0;) {
        const std::size_t extent = number_at(shape.get(), axis, name);
        if (extent > 1 && strides.get() != Py_None &&
            number_at(strides.get(), axis, name) != bytes) {
            refuse_strides();
        }
        bytes *= extent;
    }
    const Reference data = item(interface, "data");
    address = reinterpret_cast<char *>(number_at(data.get(), 0, name));
    read_only = number_at(data.get(), 1, name) != 0;
    place = Place::device;
}

void Region::refuse_element(Element wanted) const {
    fail(Cause::type, name, " has ", element.name(), " elements, and the call works on ",
         wanted.name());
}

void Region::refuse_strides() const { fail(Cause::value, name, " must be contiguous, in C order"); }

}  // namespace rocshmem4py
