// Engine.fill: a run over tensors that PyTorch owns. A training step has hundreds, so they are read
// here, through the few methods that describe them, and not through DLPack.
#include "native.h"

static bool read_integers(PyObject *tuple, int rank, int64_t *integers) {
    bool fits = tuple && rank <= MOST_AXES && PyTuple_Check(tuple) && PyTuple_Size(tuple) == rank;
    for (int i = 0; fits && i < rank; i++)
        integers[i] = PyLong_AsLongLong(PyTuple_GetItem(tuple, i));
    if (!fits && !PyErr_Occurred())
        PyErr_Format(PyExc_ValueError, "expected a tensor of rank %d", rank);
    Py_XDECREF(tuple);
    return !PyErr_Occurred();
}

// The names of what a tensor is asked for.
typedef struct {
    PyObject *shape, *stride, *data_ptr;
} Names;

static void *address_of(PyObject *tensor, const Names *names) {
    PyObject *number = PyObject_CallMethodObjArgs(tensor, names->data_ptr, NULL);
    void *address = number ? PyLong_AsVoidPtr(number) : NULL;
    Py_XDECREF(number);
    return address;
}

// The type and the device are taken to be those that the engine expects.
static SardValue *borrow(PyObject *tensor, const Names *names, const SardType *type,
                         SardDevice device) {
    static _Alignas(
        64) char nothing; // Stands for an empty tensor's memory, lest Sard allocate some.
    int64_t dims[MOST_AXES], strides[MOST_AXES];
    if (!read_integers(PyObject_GetAttr(tensor, names->shape), type->rank, dims) ||
        !read_integers(PyObject_CallMethodObjArgs(tensor, names->stride, NULL), type->rank,
                       strides))
        return NULL;
    SardTensor description = {type->element, type->rank, dims, strides, NULL, device};
    description.data = tensor_element_count(&description) ? address_of(tensor, names) : &nothing;
    if (!description.data && !PyErr_Occurred())
        PyErr_SetString(PyExc_ValueError, "a tensor has no memory");
    SardValue *value = NULL;
    SardError error;
    if (description.data && sard_tensor_create(&description, &value, &error)) raise_error(&error);
    return value;
}

typedef struct {
    const Names *names;
    PyObject *allocate;
    PyObject *loans; // Keeps each workspace until the run's work is queued.
} Lender;

// A failure stays set as the thread's exception, and is raised after the run.
static void *lend_workspace(void *user, size_t size) {
    const Lender *lender = user;
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *loan = PyObject_CallFunction(lender->allocate, "n", (Py_ssize_t)size);
    void *address =
        loan && PyList_Append(lender->loans, loan) == 0 ? address_of(loan, lender->names) : NULL;
    Py_XDECREF(loan);
    PyGILState_Release(state);
    return address;
}

static bool run(const EngineObject *engine, SardValue **values, Lender *lender) {
    SardRunOptions options = {
        .size = sizeof options, .allocate_workspace = lend_workspace, .workspace_user = lender};
    SardError error;
    PyThreadState *thread = PyEval_SaveThread();
    SardStatus status =
        sard_run(engine->engine, values, values + engine->info->input_count, &options, &error);
    PyEval_RestoreThread(thread);
    if (status && !PyErr_Occurred()) raise_error(&error);
    return !PyErr_Occurred();
}

static bool borrow_all(const EngineObject *engine, PyObject *tensors, const Names *names,
                       SardValue **values) {
    const SardModelInfo *info = engine->info;
    SardDevice device = sard_engine_device(engine->engine);
    for (size_t i = 0; i < info->input_count + info->output_count; i++) {
        const SardPort *port =
            i < info->input_count ? &info->inputs[i] : &info->outputs[i - info->input_count];
        PyObject *tensor = PyList_GetItem(tensors, (Py_ssize_t)i);
        if (!tensor || !(values[i] = borrow(tensor, names, port->type, device))) return false;
    }
    return true;
}

PyObject *engine_fill(PyObject *self, PyObject *arguments) {
    static Names names;
    if (!names.data_ptr && !((names.shape = PyUnicode_InternFromString("shape")) &&
                             (names.stride = PyUnicode_InternFromString("stride")) &&
                             (names.data_ptr = PyUnicode_InternFromString("data_ptr"))))
        return NULL;
    PyObject *tensors;
    Lender lender = {.names = &names};
    if (!PyArg_ParseTuple(arguments, "O!O", &PyList_Type, &tensors, &lender.allocate)) return NULL;

    const EngineObject *engine = (EngineObject *)self;
    size_t count = engine->info->input_count + engine->info->output_count;
    SardValue **values = (SardValue **)PyMem_Calloc(count, sizeof(SardValue *));
    if (!values) return PyErr_NoMemory();
    bool done = (lender.loans = PyList_New(0)) && borrow_all(engine, tensors, &names, values) &&
                run(engine, values, &lender);
    for (size_t i = 0; i < count; i++) sard_value_free(values[i]);
    PyMem_Free((void *)values);
    Py_XDECREF(lender.loans);
    return done ? Py_NewRef(Py_None) : NULL;
}
