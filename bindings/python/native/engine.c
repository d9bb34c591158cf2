// The Engine type: loading a model, and describing it.
#include "native.h"

// The model is a path as a str, or the model itself as bytes.
static SardEngine *load(PyObject *model, const SardOptions *options) {
    bool is_path = PyUnicode_Check(model);
    PyObject *bytes = NULL;
    if (!is_path) bytes = PyBytes_FromObject(model);
    else if (!PyUnicode_FSConverter(model, &bytes)) return NULL;
    if (!bytes) return NULL;
    const char *data = PyBytes_AsString(bytes);
    size_t size = (size_t)PyBytes_Size(bytes);

    SardEngine *engine;
    SardError error;
    PyThreadState *thread = PyEval_SaveThread();
    SardStatus status = is_path ? sard_engine_load(data, options, &engine, &error)
                                : sard_engine_load_bytes(data, size, options, &engine, &error);
    PyEval_RestoreThread(thread);
    Py_DECREF(bytes);
    if (status) raise_error(&error);
    return engine;
}

static SardEngine *load_with_settings(PyObject *model, PyObject *settings, int severity) {
    SardOptions *options = options_from_settings(settings, severity);
    SardEngine *engine = options ? load(model, options) : NULL;
    sard_options_free(options);
    return engine;
}

static PyObject *port_name(const void *port) {
    return name_to_python(((const SardPort *)port)->name);
}

static PyObject *index_ports(const SardPort *ports, size_t count) {
    PyObject *positions = PyDict_New();
    for (size_t i = 0; positions && i < count; i++) {
        PyObject *name = port_name(&ports[i]), *position = PyLong_FromSize_t(i);
        if (!name || !position || PyDict_SetItem(positions, name, position) < 0)
            Py_CLEAR(positions);
        Py_XDECREF(name);
        Py_XDECREF(position);
    }
    return positions;
}

static PyObject *engine_new(PyTypeObject *type, PyObject *arguments,
                            PyObject *Py_UNUSED(keywords)) {
    PyObject *model, *settings;
    int severity;
    if (!PyArg_ParseTuple(arguments, "OO!i", &model, &PyList_Type, &settings, &severity))
        return NULL;
    EngineObject *self = (EngineObject *)PyType_GenericAlloc(type, 0);
    if (self && (self->engine = load_with_settings(model, settings, severity))) {
        const SardModelInfo *info = self->info = sard_engine_info(self->engine);
        self->input_names = list_from(info->inputs, info->input_count, sizeof(SardPort), port_name);
        if (self->input_names)
            self->output_positions = index_ports(info->outputs, info->output_count);
        if (self->output_positions) return (PyObject *)self;
    }
    Py_XDECREF((PyObject *)self);
    return NULL;
}

static void engine_free(PyObject *object) {
    EngineObject *self = (EngineObject *)object;
    sard_engine_free(self->engine);
    Py_XDECREF(self->input_names);
    Py_XDECREF(self->output_positions);
    free_instance(object);
}

// ---- Description ----

static PyObject *dimension_to_python(const SardType *type, int axis) {
    if (type->dims[axis] >= 0) return PyLong_FromLongLong(type->dims[axis]);
    return *type->dim_names[axis] ? name_to_python(type->dim_names[axis]) : Py_NewRef(Py_None);
}

static PyObject *type_to_python(const SardType *type) {
    if (!type) return Py_NewRef(Py_None);
    int rank = type->kind == SARD_TENSOR && type->rank > 0 ? type->rank : 0;
    PyObject *shape = PyList_New(rank);
    for (int i = 0; shape && i < rank; i++) {
        PyObject *size = dimension_to_python(type, i);
        if (size) PyList_SetItem(shape, i, size);
        else Py_CLEAR(shape);
    }
    if (!shape) return NULL;
    return Py_BuildValue("iiNN", (int)type->kind, (int)type->element, shape,
                         type_to_python(type->item));
}

static PyObject *port_to_python(const void *item) {
    const SardPort *port = item;
    return Py_BuildValue("NsNN", port_name(port), port->type_name, type_to_python(port->type),
                         PyBool_FromLong(port->has_default));
}

static PyObject *property_to_python(const void *item) {
    const SardProperty *property = item;
    return Py_BuildValue("NN", name_to_python(property->key), name_to_python(property->value));
}

static PyObject *engine_inputs(PyObject *self, PyObject *Py_UNUSED(arguments)) {
    const SardModelInfo *info = ((EngineObject *)self)->info;
    return list_from(info->inputs, info->input_count, sizeof(SardPort), port_to_python);
}

static PyObject *engine_outputs(PyObject *self, PyObject *Py_UNUSED(arguments)) {
    const SardModelInfo *info = ((EngineObject *)self)->info;
    return list_from(info->outputs, info->output_count, sizeof(SardPort), port_to_python);
}

static PyObject *engine_metadata(PyObject *self, PyObject *Py_UNUSED(arguments)) {
    const SardModelInfo *info = ((EngineObject *)self)->info;
    return Py_BuildValue(
        "NNNNNLN", name_to_python(info->producer_name), name_to_python(info->graph_name),
        name_to_python(info->graph_description), name_to_python(info->domain),
        name_to_python(info->description), (long long)info->model_version,
        list_from(info->metadata, info->metadata_count, sizeof(SardProperty), property_to_python));
}

static PyObject *engine_device(PyObject *self, PyObject *Py_UNUSED(arguments)) {
    SardDevice device = sard_engine_device(((EngineObject *)self)->engine);
    return Py_BuildValue("ii", (int)device.kind, device.index);
}

static void add_counter(void *user, const char *name, uint64_t count) {
    PyObject **counters = (PyObject **)user;
    PyObject *number = *counters ? PyLong_FromUnsignedLongLong(count) : NULL;
    if (!number || PyDict_SetItemString(*counters, name, number) < 0) Py_CLEAR(*counters);
    Py_XDECREF(number);
}

static PyObject *engine_counters(PyObject *self, PyObject *Py_UNUSED(arguments)) {
    PyObject *counters = PyDict_New();
    sard_engine_counters(((EngineObject *)self)->engine, add_counter, (void *)&counters);
    return counters;
}

typedef SardStatus Finder(const SardEngine *, const char *, size_t *, SardError *);

static PyObject *find_port(PyObject *self, PyObject *name, Finder *find) {
    const char *text;
    size_t index;
    SardError error;
    if (!PyArg_Parse(name, "s", &text)) return NULL;
    if (find(((EngineObject *)self)->engine, text, &index, &error)) return raise_error(&error);
    return PyLong_FromSize_t(index);
}

static PyObject *engine_find_input(PyObject *self, PyObject *name) {
    return find_port(self, name, sard_engine_find_input);
}

static PyObject *engine_find_output(PyObject *self, PyObject *name) {
    return find_port(self, name, sard_engine_find_output);
}

static PyMethodDef methods[] = {
    {"inputs", engine_inputs, METH_NOARGS, NULL},
    {"outputs", engine_outputs, METH_NOARGS, NULL},
    {"metadata", engine_metadata, METH_NOARGS, NULL},
    {"device", engine_device, METH_NOARGS, NULL},
    {"counters", engine_counters, METH_NOARGS, NULL},
    {"find_input", engine_find_input, METH_O, NULL},
    {"find_output", engine_find_output, METH_O, NULL},
    {"fill", engine_fill, METH_VARARGS, NULL},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_new, engine_new},
    {Py_tp_dealloc, engine_free},
    {Py_tp_methods, methods},
    {0},
};

PyType_Spec engine_spec = {"sard._native.Engine", sizeof(EngineObject), 0, Py_TPFLAGS_DEFAULT,
                           slots};
