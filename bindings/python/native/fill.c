// Engine.fill: a run over tensors that PyTorch owns. A training step has hundreds, so they are read
// through DLPack's C functions, with no capsule for each.
#include "native.h"

static SardValue *borrow(const Exchange *exchange, PyObject *tensor) {
    // Stands for an empty tensor's memory, lest Sard allocate some.
    static _Alignas(64) char nothing;
    SardTensor description;
    if (!dlpack_describe(exchange, tensor, &description)) return NULL;
    if (!tensor_element_count(&description)) description.data = &nothing;
    if (!description.data) PyErr_SetString(PyExc_ValueError, "a tensor has no memory");
    SardValue *value = NULL;
    SardError error;
    if (description.data && sard_tensor_create(&description, &value, &error)) raise_error(&error);
    return value;
}

typedef struct {
    const Exchange *exchange;
    PyObject *allocate;
    PyObject *loans; // Keeps each workspace until the run's work is queued.
} Lender;

// A failure stays set as the thread's exception, and is raised after the run.
static void *lend_workspace(void *user, size_t size) {
    const Lender *lender = user;
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *loan = PyObject_CallFunction(lender->allocate, "n", (Py_ssize_t)size);
    SardTensor memory;
    bool is_lent = loan && PyList_Append(lender->loans, loan) == 0 &&
                   dlpack_describe(lender->exchange, loan, &memory);
    Py_XDECREF(loan);
    PyGILState_Release(state);
    return is_lent ? memory.data : NULL;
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

static bool borrow_all(PyObject *tensors, size_t count, Lender *lender, SardValue **values) {
    for (size_t i = 0; i < count; i++) {
        PyObject *tensor = PyList_GetItem(tensors, (Py_ssize_t)i);
        if (tensor && !lender->exchange) lender->exchange = dlpack_exchange(tensor);
        if (!tensor || !lender->exchange || !(values[i] = borrow(lender->exchange, tensor)))
            return false;
    }
    return true;
}

PyObject *engine_fill(PyObject *self, PyObject *arguments) {
    PyObject *tensors;
    Lender lender = {0};
    if (!PyArg_ParseTuple(arguments, "O!O", &PyList_Type, &tensors, &lender.allocate)) return NULL;

    const EngineObject *engine = (EngineObject *)self;
    size_t count = engine->info->input_count + engine->info->output_count;
    SardValue **values = (SardValue **)PyMem_Calloc(count, sizeof(SardValue *));
    if (!values) return PyErr_NoMemory();
    bool done = (lender.loans = PyList_New(0)) && borrow_all(tensors, count, &lender, values) &&
                run(engine, values, &lender);
    for (size_t i = 0; i < count; i++) sard_value_free(values[i]);
    PyMem_Free((void *)values);
    Py_XDECREF(lender.loans);
    return done ? Py_NewRef(Py_None) : NULL;
}
