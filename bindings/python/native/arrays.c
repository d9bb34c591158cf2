// Between values and numpy arrays. Only numpy's Python interface and the buffer protocol are used,
// so that one binary serves every version of numpy.
#include "native.h"

enum { TYPE_LIMIT = 64 };

// Filled when first needed, so that importing Sard imports neither numpy nor ml_dtypes.
static PyObject *ndarray, *dtype_name, *dtypes[TYPE_LIMIT];

// Returns a borrowed reference.
static PyObject *dtype_of(SardElementType type) {
    if ((unsigned)type >= TYPE_LIMIT)
        return PyErr_Format(PyExc_ValueError, "%d is not an element type", (int)type);
    if (dtypes[type]) return dtypes[type];
    PyObject *elements = PyImport_ImportModule("sard._elements");
    if (!elements) return NULL;
    if (!dtype_name) dtype_name = PyUnicode_InternFromString("dtype");
    if (dtype_name && !ndarray) ndarray = PyObject_GetAttrString(elements, "ndarray");
    if (ndarray) dtypes[type] = PyObject_CallMethod(elements, "dtype_of", "i", (int)type);
    Py_DECREF(elements);
    return dtypes[type];
}

// 1, 0, or -1 on failure.
static int is_array_of(PyObject *object, SardElementType type) {
    PyObject *wanted = dtype_of(type);
    if (!wanted) return -1;
    if (!PyObject_TypeCheck(object, (PyTypeObject *)ndarray)) return 0;
    PyObject *found = PyObject_GetAttr(object, dtype_name);
    int same = found ? PyObject_RichCompareBool(found, wanted, Py_EQ) : -1;
    Py_XDECREF(found);
    return same;
}

bool array_borrow(PyObject *object, SardElementType type, SardValue **value) {
    *value = NULL;
    if (type == SARD_STRING || type == SARD_UNDEFINED) return true;
    int suitable = is_array_of(object, type);
    if (suitable <= 0) return suitable == 0;

    // No format is asked for: numpy is slow to write one, and has none for ml_dtypes' types.
    Py_buffer view;
    if (PyObject_GetBuffer(object, &view, PyBUF_STRIDES) < 0) return false;
    SardStatus status = SARD_OK;
    SardError error;
    bool aligned = ((uintptr_t)view.buf & (uintptr_t)(view.itemsize - 1)) == 0;
    if ((aligned || view.len == 0) && view.ndim <= MOST_AXES && PyBuffer_IsContiguous(&view, 'C')) {
        int64_t dims[MOST_AXES];
        for (int i = 0; i < view.ndim; i++) dims[i] = view.shape[i];
        SardTensor tensor = {type, view.ndim, dims, .data = view.len ? view.buf : NULL};
        status = sard_tensor_create(&tensor, value, &error);
    }
    PyBuffer_Release(&view);
    if (status) raise_error(&error);
    return !status;
}

// Takes over the reference to buffer, which may be NULL after a failure.
static PyObject *array_over(const SardTensor *tensor, PyObject *buffer) {
    PyObject *dtype = buffer ? dtype_of(tensor->type) : NULL;
    PyObject *shape = dtype ? tensor_shape(tensor) : NULL;
    PyObject *array =
        shape ? PyObject_CallFunctionObjArgs(ndarray, shape, dtype, buffer, NULL) : NULL;
    Py_XDECREF(shape);
    Py_XDECREF(buffer);
    return array;
}

static PyObject *string_to_python(const void *item) {
    const SardString *string = item;
    return text_to_python(string->bytes, string->length);
}

static PyObject *integer_to_python(const void *item) {
    return PyLong_FromLongLong(*(const int64_t *)item);
}

static PyObject *float_to_python(const void *item) {
    return PyFloat_FromDouble(*(const float *)item);
}

static PyObject *strings_to_array(const SardTensor *tensor) {
    PyObject *array = array_over(tensor, Py_NewRef(Py_None));
    size_t count = tensor_element_count(tensor);
    if (!array || count == 0) return array;
    PyObject *strings = list_from(tensor->data, count, sizeof(SardString), string_to_python);
    if (!strings || PyObject_SetAttrString(array, "flat", strings) < 0) Py_CLEAR(array);
    Py_XDECREF(strings);
    return array;
}

static PyObject *dense_copy_to_python(const SardValue *value, const SardTensor *tensor) {
    SardTensor dense = {.type = tensor->type, .rank = tensor->rank, .dims = tensor->dims};
    SardValue *copy;
    SardError error;
    PyThreadState *thread = PyEval_SaveThread();
    bool failed =
        sard_tensor_create(&dense, &copy, &error) || sard_tensor_copy(value, copy, &error);
    PyEval_RestoreThread(thread);
    PyObject *array = failed ? raise_error(&error) : value_to_python(copy, NULL);
    sard_value_free(copy);
    return array;
}

static bool is_dense_on_host(const SardTensor *tensor) {
    return tensor->device.kind == SARD_CPU && tensor_is_dense(tensor);
}

// A map's keys or values, as a list. A classifier gives a map for each row, so the usual types
// avoid the way through numpy.
static PyObject *column_to_list(SardValue *column, PyObject *owner) {
    SardTensor tensor;
    if (sard_tensor_describe(column, &tensor) && is_dense_on_host(&tensor)) {
        size_t count = tensor_element_count(&tensor), size = sard_element_size(tensor.type);
        switch (tensor.type) {
        case SARD_STRING: return list_from(tensor.data, count, size, string_to_python);
        case SARD_INT64: return list_from(tensor.data, count, size, integer_to_python);
        case SARD_FLOAT32: return list_from(tensor.data, count, size, float_to_python);
        default: break;
        }
    }
    PyObject *array = value_to_python(column, owner);
    PyObject *list = array ? PyObject_CallMethod(array, "tolist", NULL) : NULL;
    Py_XDECREF(array);
    return list;
}

static PyObject *map_to_python(SardValue *const *columns, PyObject *owner) {
    PyObject *keys = column_to_list(columns[0], owner);
    PyObject *values = keys ? column_to_list(columns[1], owner) : NULL;
    PyObject *dict = values ? PyDict_New() : NULL;
    for (Py_ssize_t i = 0; dict && i < PyList_Size(keys); i++) {
        PyObject *item = PyList_GetItem(values, i);
        if (!item || PyDict_SetItem(dict, PyList_GetItem(keys, i), item) < 0) Py_CLEAR(dict);
    }
    Py_XDECREF(keys);
    Py_XDECREF(values);
    return dict;
}

static PyObject *sequence_to_python(SardValue *const *items, size_t count, PyObject *owner) {
    PyObject *list = PyList_New((Py_ssize_t)count);
    for (size_t i = 0; list && i < count; i++) {
        PyObject *item = value_to_python(items[i], owner);
        if (item) PyList_SetItem(list, (Py_ssize_t)i, item);
        else Py_CLEAR(list);
    }
    return list;
}

PyObject *value_to_python(SardValue *value, PyObject *owner) {
    SardTensor tensor;
    if (sard_tensor_describe(value, &tensor)) {
        if (!is_dense_on_host(&tensor)) return dense_copy_to_python(value, &tensor);
        if (tensor.type == SARD_STRING) return strings_to_array(&tensor);
        return array_over(&tensor, value_adopt(sard_value_retain(value), owner));
    }
    size_t count;
    SardValue *const *items = sard_container_items(value, &count);
    switch (sard_value_kind(value)) {
    case SARD_MAP: return map_to_python(items, owner);
    case SARD_OPTIONAL: return count ? value_to_python(items[0], owner) : Py_NewRef(Py_None);
    default: return sequence_to_python(items, count, owner);
    }
}
