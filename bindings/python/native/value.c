// The Value type: a SardValue, together with whatever owns the memory that it borrows.
#include "native.h"

#include <string.h>

PyObject *value_adopt(SardValue *value, PyObject *owner) {
    ValueObject *self = PyObject_New(ValueObject, value_type);
    if (!self) {
        sard_value_free(value);
        return NULL;
    }
    self->value = value;
    self->owner = Py_XNewRef(owner);
    return (PyObject *)self;
}

SardValue *value_unwrap(PyObject *object) {
    if (Py_IS_TYPE(object, value_type)) return ((ValueObject *)object)->value;
    PyErr_Format(PyExc_TypeError, "expected a Value, found %R", Py_TYPE(object));
    return NULL;
}

static void value_free(PyObject *self) {
    sard_value_free(((ValueObject *)self)->value);
    Py_XDECREF(((ValueObject *)self)->owner);
    free_instance(self);
}

bool value_describe(PyObject *self, SardTensor *tensor) {
    if (sard_tensor_describe(((ValueObject *)self)->value, tensor)) return true;
    PyErr_SetString(PyExc_TypeError, "the value is not a tensor");
    return false;
}

size_t tensor_element_count(const SardTensor *tensor) {
    size_t count = 1;
    for (int i = 0; i < tensor->rank; i++) count *= (size_t)tensor->dims[i];
    return count;
}

bool tensor_is_dense(const SardTensor *tensor) {
    int64_t stride = 1;
    for (int i = tensor->rank; i-- > 0; stride *= tensor->dims[i])
        if (tensor->dims[i] != 1 && tensor->strides[i] != stride)
            return tensor_element_count(tensor) == 0;
    return true;
}

PyObject *tensor_shape(const SardTensor *tensor) {
    PyObject *tuple = PyTuple_New(tensor->rank);
    for (int i = 0; tuple && i < tensor->rank; i++) {
        PyObject *item = PyLong_FromLongLong(tensor->dims[i]);
        if (item) PyTuple_SetItem(tuple, i, item);
        else Py_CLEAR(tuple);
    }
    return tuple;
}

// ---- Constructors ----

typedef struct {
    int rank;
    int64_t dims[MOST_AXES];
} Shape;

static int shape_from_python(PyObject *sequence, void *result) {
    Shape *shape = result;
    Py_ssize_t rank = PySequence_Size(sequence);
    if (rank > MOST_AXES) PyErr_Format(PyExc_ValueError, "a shape of %zd axes is too long", rank);
    for (shape->rank = 0; shape->rank < rank && !PyErr_Occurred(); shape->rank++) {
        PyObject *size = PySequence_GetItem(sequence, shape->rank);
        if (size) shape->dims[shape->rank] = PyLong_AsLongLong(size);
        Py_XDECREF(size);
    }
    return !PyErr_Occurred();
}

static PyObject *create_tensor(const SardTensor *tensor) {
    SardValue *value;
    SardError error;
    if (sard_tensor_create(tensor, &value, &error)) return raise_error(&error);
    return value_adopt(value, NULL);
}

static PyObject *value_tensor(PyObject *Py_UNUSED(type), PyObject *arguments) {
    int element;
    Shape shape;
    SardDevice device;
    unsigned long long address = 0;
    if (!PyArg_ParseTuple(arguments, "iO&O&|K", &element, shape_from_python, &shape,
                          device_from_python, &device, &address))
        return NULL;
    return create_tensor(&(SardTensor){(SardElementType)element, shape.rank, shape.dims,
                                       .data = (void *)(uintptr_t)address, .device = device});
}

static PyObject *value_from_array(PyObject *Py_UNUSED(type), PyObject *arguments) {
    PyObject *array;
    int element;
    SardValue *value;
    if (!PyArg_ParseTuple(arguments, "Oi", &array, &element)) return NULL;
    if (!array_borrow(array, (SardElementType)element, &value)) return NULL;
    return value ? value_adopt(value, array) : Py_NewRef(Py_None);
}

// Anything but bytes and str is stored as its str(), as ONNX Runtime does.
static bool store_string(SardValue *tensor, size_t index, PyObject *item) {
    PyObject *encoded = NULL;
    if (PyBytes_Check(item)) {
        encoded = Py_NewRef(item);
    } else {
        PyObject *text = PyObject_Str(item);
        if (text) encoded = PyUnicode_AsEncodedString(text, "utf-8", "surrogateescape");
        Py_XDECREF(text);
        if (!encoded) return false;
    }
    size_t length = (size_t)PyBytes_Size(encoded);
    char *bytes;
    SardError error;
    bool stored = !sard_tensor_resize_string(tensor, index, length, &bytes, &error);
    if (!stored) raise_error(&error);
    else if (length) memcpy(bytes, PyBytes_AsString(encoded), length);
    Py_DECREF(encoded);
    return stored;
}

static PyObject *value_from_strings(PyObject *Py_UNUSED(type), PyObject *arguments) {
    PyObject *items;
    Shape shape;
    if (!PyArg_ParseTuple(arguments, "O!O&", &PyList_Type, &items, shape_from_python, &shape))
        return NULL;
    PyObject *self =
        create_tensor(&(SardTensor){.type = SARD_STRING, .rank = shape.rank, .dims = shape.dims});
    for (Py_ssize_t i = 0; self && i < PyList_Size(items); i++)
        if (!store_string(value_unwrap(self), (size_t)i, PyList_GetItem(items, i))) Py_CLEAR(self);
    return self;
}

static PyObject *value_container(PyObject *Py_UNUSED(type), PyObject *arguments) {
    int kind;
    PyObject *items;
    if (!PyArg_ParseTuple(arguments, "iO!", &kind, &PyTuple_Type, &items)) return NULL;
    Py_ssize_t count = PyTuple_Size(items);
    SardValue **values = PyMem_Calloc((size_t)count, sizeof *values), *container = NULL;
    if (!values) return PyErr_NoMemory();
    Py_ssize_t ready = 0;
    while (ready < count && (values[ready] = value_unwrap(PyTuple_GetItem(items, ready)))) ready++;
    SardError error;
    if (ready == count &&
        sard_container_create((SardKind)kind, values, (size_t)count, &container, &error))
        raise_error(&error);
    PyMem_Free(values);
    return container ? value_adopt(container, items) : NULL;
}

// ---- Methods ----

static PyObject *value_kind(PyObject *self, PyObject *Py_UNUSED(arguments)) {
    return PyLong_FromLong(sard_value_kind(value_unwrap(self)));
}

static PyObject *value_layout(PyObject *self, PyObject *Py_UNUSED(arguments)) {
    SardTensor tensor;
    if (!value_describe(self, &tensor)) return NULL;
    return Py_BuildValue(
        "iN(ii)Nn", (int)tensor.type, tensor_shape(&tensor), (int)tensor.device.kind,
        tensor.device.index, PyLong_FromVoidPtr(tensor.data),
        (Py_ssize_t)(tensor_element_count(&tensor) * sard_element_size(tensor.type)));
}

static PyObject *value_items(PyObject *self, PyObject *Py_UNUSED(arguments)) {
    size_t count = 0;
    SardValue *const *items = sard_container_items(value_unwrap(self), &count);
    PyObject *list = PyList_New((Py_ssize_t)count);
    for (size_t i = 0; list && i < count; i++) {
        PyObject *item = value_adopt(sard_value_retain(items[i]), self);
        if (item) PyList_SetItem(list, (Py_ssize_t)i, item);
        else Py_CLEAR(list);
    }
    return list;
}

static PyObject *value_convert(PyObject *self, PyObject *Py_UNUSED(arguments)) {
    return value_to_python(value_unwrap(self), ((ValueObject *)self)->owner);
}

static PyObject *value_copy_from(PyObject *self, PyObject *other) {
    SardValue *source = value_unwrap(other), *target = value_unwrap(self);
    if (!source) return NULL;
    SardError error;
    PyThreadState *thread = PyEval_SaveThread();
    SardStatus status = sard_tensor_copy(source, target, &error);
    PyEval_RestoreThread(thread);
    return status ? raise_error(&error) : Py_NewRef(Py_None);
}

// Exposes a dense tensor's bytes, for numpy to build an array on.
static int value_get_buffer(PyObject *self, Py_buffer *view, int flags) {
    static char nothing; // numpy would allocate memory of its own for NULL.
    SardTensor tensor;
    view->obj = NULL;
    if (!value_describe(self, &tensor)) return -1;
    if (tensor.device.kind != SARD_CPU || tensor.type == SARD_STRING || !tensor_is_dense(&tensor)) {
        PyErr_SetString(PyExc_BufferError, "only dense numbers in host memory have a buffer");
        return -1;
    }
    size_t size = tensor_element_count(&tensor) * sard_element_size(tensor.type);
    return PyBuffer_FillInfo(view, self, size ? tensor.data : &nothing, (Py_ssize_t)size, 0, flags);
}

static PyMethodDef methods[] = {
    {"tensor", value_tensor, METH_VARARGS | METH_STATIC, NULL},
    {"from_array", value_from_array, METH_VARARGS | METH_STATIC, NULL},
    {"from_strings", value_from_strings, METH_VARARGS | METH_STATIC, NULL},
    {"from_dlpack", dlpack_import, METH_O | METH_STATIC, NULL},
    {"container", value_container, METH_VARARGS | METH_STATIC, NULL},
    {"kind", value_kind, METH_NOARGS, NULL},
    {"layout", value_layout, METH_NOARGS, NULL},
    {"items", value_items, METH_NOARGS, NULL},
    {"to_python", value_convert, METH_NOARGS, NULL},
    {"to_dlpack", dlpack_export, METH_O, NULL},
    {"copy_from", value_copy_from, METH_O, NULL},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_dealloc, value_free},
    {Py_tp_methods, methods},
    {Py_bf_getbuffer, value_get_buffer},
    {0},
};

PyType_Spec value_spec = {"sard._native.Value", sizeof(ValueObject), 0,
                          Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
