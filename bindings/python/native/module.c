// The extension module, sard._native: its functions, its types, and small conversions.
#include "native.h"

#include <string.h>

PyTypeObject *value_type, *engine_type, *canceller_type;

PyObject *text_to_python(const char *bytes, size_t length) {
    return PyUnicode_DecodeUTF8(length ? bytes : "", (Py_ssize_t)length, "surrogateescape");
}

PyObject *name_to_python(const char *name) { return text_to_python(name, name ? strlen(name) : 0); }

PyObject *raise_error(const SardError *error) {
    PyObject *errors = PyImport_ImportModule("sard._errors");
    if (!errors) return NULL;
    PyObject *exception = PyObject_CallMethod(errors, "from_status", "iN", (int)error->code,
                                              name_to_python(error->message));
    Py_DECREF(errors);
    if (exception) PyErr_SetObject((PyObject *)Py_TYPE(exception), exception);
    Py_XDECREF(exception);
    return NULL;
}

void free_instance(PyObject *self) {
    PyTypeObject *type = Py_TYPE(self);
    ((freefunc)PyType_GetSlot(type, Py_tp_free))(self);
    Py_DECREF(type);
}

PyObject *list_from(const void *items, size_t count, size_t stride,
                    PyObject *(*convert)(const void *item)) {
    PyObject *list = PyList_New((Py_ssize_t)count);
    for (size_t i = 0; list && i < count; i++) {
        PyObject *item = convert((const char *)items + i * stride);
        if (item) PyList_SetItem(list, (Py_ssize_t)i, item);
        else Py_CLEAR(list);
    }
    return list;
}

int device_from_python(PyObject *pair, void *device) {
    int kind, index;
    if (!PyArg_Parse(pair, "(ii)", &kind, &index)) return 0;
    *(SardDevice *)device = (SardDevice){(SardDeviceKind)kind, index};
    return 1;
}

static PyObject *element_name(PyObject *Py_UNUSED(module), PyObject *arguments) {
    int element;
    if (!PyArg_ParseTuple(arguments, "i", &element)) return NULL;
    return name_to_python(sard_element_name((SardElementType)element));
}

static PyObject *has_cuda(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(arguments)) {
    PyThreadState *thread = PyEval_SaveThread();
    bool usable = sard_probe(SARD_CUDA, NULL, NULL);
    PyEval_RestoreThread(thread);
    return PyBool_FromLong(usable);
}

static PyMethodDef functions[] = {
    {"element_name", element_name, METH_VARARGS, NULL},
    {"has_cuda", has_cuda, METH_NOARGS, NULL},
    {"open_operators", open_operators, METH_O, NULL},
    {0},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "sard._native", .m_size = -1,
                                 .m_methods = functions};

// The type lives as long as the process.
static PyTypeObject *add_type(PyObject *module, PyType_Spec *spec) {
    PyTypeObject *type = (PyTypeObject *)PyType_FromSpec(spec);
    return type && PyModule_AddType(module, type) == 0 ? type : NULL;
}

PyMODINIT_FUNC PyInit__native(void) {
    PyObject *module = PyModule_Create(&definition);
    if (module && (value_type = add_type(module, &value_spec)) &&
        (engine_type = add_type(module, &engine_spec)) &&
        (canceller_type = add_type(module, &canceller_spec)) && add_type(module, &runner_spec) &&
        PyModule_AddStringConstant(module, "version", sard_version()) == 0 && interrupts_prepare())
        return module;
    Py_XDECREF(module);
    return NULL;
}
