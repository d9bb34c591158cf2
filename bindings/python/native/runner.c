// The Runner type, which InferenceSession derives from. An ordinary run never enters Python code;
// unusual feeds and mistakes are passed to the derived class.
#include "native.h"

#include <string.h>
#include <time.h>

typedef struct {
    PyObject ob_base;
    EngineObject *engine;
    PyObject *recorder; // Receives each run's steps while profiling. May be NULL.
} RunnerObject;

// ---- One call ----

enum { USUAL_PORTS = 16 };

// Holds a reference to all that it points to, since other threads go on while the model runs.
typedef struct {
    EngineObject *engine;
    SardValue **inputs, **outputs;
    PyObject **owners; // Of each input's and output's memory.
    SardDevice *devices;
    size_t port_count;
    void *room[2 * USUAL_PORTS];
} Call;

static bool call_begin(Call *call, const RunnerObject *runner) {
    if (!runner->engine) {
        PyErr_SetString(PyExc_RuntimeError, "the session has no model: __init__ was not called");
        return false;
    }
    const SardModelInfo *info = runner->engine->info;
    size_t count = call->port_count = info->input_count + info->output_count;
    void **room = count <= USUAL_PORTS ? memset(call->room, 0, sizeof call->room)
                                       : PyMem_Calloc(2 * count, sizeof(void *));
    if (!room) return PyErr_NoMemory() != NULL;
    call->engine = (EngineObject *)Py_NewRef((PyObject *)runner->engine);
    call->inputs = (SardValue **)room;
    call->outputs = call->inputs + info->input_count;
    call->owners = (PyObject **)(room + count);
    call->devices = NULL;
    return true;
}

static void call_end(Call *call) {
    for (size_t i = 0; i < call->port_count; i++) {
        sard_value_free(call->inputs[i]);
        Py_XDECREF(call->owners[i]);
    }
    if (call->port_count > USUAL_PORTS) PyMem_Free(call->inputs);
    PyMem_Free(call->devices);
    Py_DECREF(call->engine);
}

// Ports are numbered through the inputs and on through the outputs. None leaves the port empty.
static bool call_set_port(Call *call, size_t port, PyObject *object) {
    if (object == Py_None) return true;
    SardValue *value = object ? value_unwrap(object) : NULL;
    if (!value) return false;
    call->inputs[port] = sard_value_retain(value);
    call->owners[port] = Py_NewRef(object);
    return true;
}

// ---- Running ----

static long long nanoseconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static PyObject *result_to_python(const SardValue *result) {
    SardTensor tensor;
    if (!result || !sard_tensor_describe(result, &tensor)) return Py_NewRef(Py_None);
    return Py_BuildValue("sN", sard_element_name(tensor.type), tensor_shape(&tensor));
}

// A failure stays set as the thread's exception, and is raised after the run.
static void record_step(void *steps, const SardStep *step) {
    long long end = nanoseconds_now();
    PyGILState_STATE state = PyGILState_Ensure();
    if (!PyErr_Occurred()) {
        PyObject *row = Py_BuildValue(
            "NNNiLKKKN", name_to_python(step->node), name_to_python(step->operation),
            name_to_python(step->kernel), (int)step->device.kind, end,
            (unsigned long long)step->nanoseconds, (unsigned long long)step->operations,
            (unsigned long long)step->bytes, result_to_python(step->result));
        if (row) PyList_Append(steps, row);
        Py_XDECREF(row);
    }
    PyGILState_Release(state);
}

static bool call_engine(Call *call, PyObject *run_options, PyObject *steps) {
    volatile int own_flag = 0, *flag = &own_flag;
    if (run_options && run_options != Py_None) {
        if (!PyObject_TypeCheck(run_options, canceller_type))
            return PyErr_Format(PyExc_TypeError, "run_options is %R, expected RunOptions or None",
                                Py_TYPE(run_options)) != NULL;
        flag = &((CancellerObject *)run_options)->flag;
    }
    SardRunOptions options = {.size = sizeof options,
                              .cancel = flag,
                              .observer = steps ? record_step : NULL,
                              .observer_user = steps,
                              .output_devices = call->devices};
    SardError error;
    interrupts_watch(flag);
    PyThreadState *thread = PyEval_SaveThread();
    SardStatus status =
        sard_run(call->engine->engine, call->inputs, call->outputs, &options, &error);
    PyEval_RestoreThread(thread);
    interrupts_unwatch(flag);
    if (steps && PyErr_Occurred()) return false;
    if (status && PyErr_CheckSignals() == 0) raise_error(&error);
    return !status;
}

static bool call_run(Call *call, const RunnerObject *runner, PyObject *run_options) {
    if (!runner->recorder) return call_engine(call, run_options, NULL);
    PyObject *recorder = Py_NewRef(runner->recorder), *steps = PyList_New(0), *reply = NULL;
    long long start = nanoseconds_now();
    if (steps && call_engine(call, run_options, steps))
        reply = PyObject_CallFunction(recorder, "LLO", start, nanoseconds_now(), steps);
    Py_XDECREF(reply);
    Py_XDECREF(steps);
    Py_DECREF(recorder);
    return reply != NULL;
}

// ---- run() ----

static bool feed_input(PyObject *self, Call *call, size_t index, PyObject *object) {
    const SardType *type = call->engine->info->inputs[index].type;
    Py_INCREF(object);
    if (type->kind != SARD_TENSOR || array_borrow(object, type->element, &call->inputs[index])) {
        if (call->inputs[index]) {
            call->owners[index] = object;
            return true;
        }
        PyObject *value =
            PyObject_CallMethod(self, "_convert_feed", "nO", (Py_ssize_t)index, object);
        call_set_port(call, index, value);
        Py_XDECREF(value);
    }
    Py_DECREF(object);
    return !PyErr_Occurred();
}

static bool feed_inputs(PyObject *self, Call *call, PyObject *feed) {
    const SardModelInfo *info = call->engine->info;
    Py_ssize_t used = 0;
    bool lacks_input = false;
    for (size_t i = 0; i < info->input_count; i++) {
        PyObject *name = PyList_GetItem(call->engine->input_names, (Py_ssize_t)i);
        PyObject *object = PyDict_GetItem(feed, name);
        if (object && object != Py_None) {
            if (!feed_input(self, call, i, object)) return false;
            used++;
        } else if (!info->inputs[i].has_default) {
            lacks_input = true;
        }
    }
    if (!lacks_input && used == PyDict_Size(feed)) return true;
    PyObject *reply = PyObject_CallMethod(self, "_check_feed", "(O)", feed);
    Py_XDECREF(reply);
    return reply != NULL;
}

static bool feed_mapping(PyObject *self, Call *call, PyObject *mapping) {
    if (PyDict_Check(mapping)) return feed_inputs(self, call, mapping);
    if (!PyObject_HasAttrString(mapping, "keys"))
        return PyErr_Format(PyExc_TypeError, "input_feed is %R, expected a dict from input names",
                            Py_TYPE(mapping)) != NULL;
    PyObject *feed = PyDict_New();
    bool fed = feed && PyDict_Update(feed, mapping) == 0 && feed_inputs(self, call, feed);
    Py_XDECREF(feed);
    return fed;
}

// Gives a new list of the positions of the named outputs, which is empty if all are wanted.
static PyObject *select_outputs(EngineObject *engine, PyObject *names) {
    if (PyUnicode_Check(names) && PyUnicode_GetLength(names) > 0)
        return PyErr_Format(PyExc_TypeError, "output_names is %R, expected a list of names", names);
    PyObject *list = PySequence_List(names);
    for (Py_ssize_t i = 0; list && i < PyList_Size(list); i++) {
        PyObject *name = PyList_GetItem(list, i);
        PyObject *position = Py_XNewRef(PyDict_GetItem(engine->output_positions, name));
        if (!position)
            position = PyObject_CallMethod((PyObject *)engine, "find_output", "(O)", name);
        if (position) PyList_SetItem(list, i, position);
        else Py_CLEAR(list);
    }
    return list;
}

static PyObject *collect_outputs(const Call *call, PyObject *selection) {
    Py_ssize_t selected = selection ? PyList_Size(selection) : 0;
    Py_ssize_t count = selected ? selected : (Py_ssize_t)call->engine->info->output_count;
    PyObject *results = PyList_New(count);
    for (Py_ssize_t i = 0; results && i < count; i++) {
        Py_ssize_t position = selected ? PyLong_AsSsize_t(PyList_GetItem(selection, i)) : i;
        PyObject *result = value_to_python(call->outputs[position], NULL);
        if (result) PyList_SetItem(results, i, result);
        else Py_CLEAR(results);
    }
    return results;
}

enum { OUTPUT_NAMES, INPUT_FEED, RUN_OPTIONS, PARAMETER_COUNT };

// The stable ABI has no parser for the fast calling convention.
static bool parse_arguments(PyObject *const *arguments, Py_ssize_t count, PyObject *keywords,
                            PyObject **parsed) {
    static const char *const names[] = {"output_names", "input_feed", "run_options"};
    bool valid = count <= PARAMETER_COUNT;
    for (Py_ssize_t i = 0; valid && i < count; i++) parsed[i] = arguments[i];
    for (Py_ssize_t i = 0; valid && keywords && i < PyTuple_Size(keywords); i++) {
        int slot = 0;
        while (slot < PARAMETER_COUNT &&
               PyUnicode_CompareWithASCIIString(PyTuple_GetItem(keywords, i), names[slot]) != 0)
            slot++;
        valid = slot < PARAMETER_COUNT && !parsed[slot];
        if (valid) parsed[slot] = arguments[count + i];
    }
    if (valid && parsed[OUTPUT_NAMES] && parsed[INPUT_FEED]) return true;
    PyErr_SetString(PyExc_TypeError, "expected run(output_names, input_feed, run_options=None)");
    return false;
}

static PyObject *runner_run(PyObject *self, PyObject *const *arguments, Py_ssize_t count,
                            PyObject *keywords) {
    PyObject *parsed[PARAMETER_COUNT] = {0}, *selection = NULL, *results = NULL;
    Call call;
    if (!parse_arguments(arguments, count, keywords, parsed)) return NULL;
    if (!call_begin(&call, (RunnerObject *)self)) return NULL;
    if ((parsed[OUTPUT_NAMES] == Py_None ||
         (selection = select_outputs(call.engine, parsed[OUTPUT_NAMES]))) &&
        feed_mapping(self, &call, parsed[INPUT_FEED]) &&
        call_run(&call, (RunnerObject *)self, parsed[RUN_OPTIONS]))
        results = collect_outputs(&call, selection);
    Py_XDECREF(selection);
    call_end(&call);
    return results;
}

// ---- _run_values() ----

// Each target is a Value to fill, or the device on which to create the output.
static bool bind_ports(Call *call, PyObject *inputs, PyObject *targets) {
    const SardModelInfo *info = call->engine->info;
    for (size_t i = 0; i < info->input_count; i++)
        if (!call_set_port(call, i, PyList_GetItem(inputs, (Py_ssize_t)i))) return false;
    call->devices = PyMem_Calloc(info->output_count, sizeof *call->devices);
    if (!call->devices) return PyErr_NoMemory() != NULL;
    for (size_t i = 0; i < info->output_count; i++) {
        PyObject *target = PyList_GetItem(targets, (Py_ssize_t)i);
        if (target && PyTuple_Check(target) ? !device_from_python(target, &call->devices[i])
                                            : !call_set_port(call, info->input_count + i, target))
            return false;
    }
    return true;
}

static PyObject *collect_values(const Call *call) {
    const SardModelInfo *info = call->engine->info;
    PyObject *results = PyList_New((Py_ssize_t)info->output_count);
    for (size_t i = 0; results && i < info->output_count; i++) {
        PyObject *result = Py_XNewRef(call->owners[info->input_count + i]);
        if (!result) result = value_adopt(sard_value_retain(call->outputs[i]), NULL);
        if (result) PyList_SetItem(results, (Py_ssize_t)i, result);
        else Py_CLEAR(results);
    }
    return results;
}

static PyObject *runner_run_values(PyObject *self, PyObject *arguments) {
    PyObject *inputs, *targets, *run_options, *results = NULL;
    Call call;
    if (!PyArg_ParseTuple(arguments, "O!O!O", &PyList_Type, &inputs, &PyList_Type, &targets,
                          &run_options) ||
        !call_begin(&call, (RunnerObject *)self))
        return NULL;
    if (bind_ports(&call, inputs, targets) && call_run(&call, (RunnerObject *)self, run_options))
        results = collect_values(&call);
    call_end(&call);
    return results;
}

// ---- The type ----

static void replace(PyObject **field, PyObject *object) {
    PyObject *old = *field;
    *field = object == Py_None ? NULL : Py_NewRef(object);
    Py_XDECREF(old);
}

static PyObject *runner_attach(PyObject *self, PyObject *arguments) {
    PyObject *engine, *recorder;
    if (!PyArg_ParseTuple(arguments, "O!O", engine_type, &engine, &recorder)) return NULL;
    replace((PyObject **)&((RunnerObject *)self)->engine, engine);
    replace(&((RunnerObject *)self)->recorder, recorder);
    Py_RETURN_NONE;
}

static void runner_free(PyObject *self) {
    Py_XDECREF((PyObject *)((RunnerObject *)self)->engine);
    Py_XDECREF(((RunnerObject *)self)->recorder);
    free_instance(self);
}

static PyMethodDef methods[] = {
    {"run", (PyCFunction)(void (*)(void))runner_run, METH_FASTCALL | METH_KEYWORDS,
     "run($self, output_names, input_feed, run_options=None)\n--\n\n"
     "Computes the named outputs, or all of them for None, from a dict of inputs."},
    {"_run_values", runner_run_values, METH_VARARGS, NULL},
    {"_attach", runner_attach, METH_VARARGS, NULL},
    {0},
};

static PyType_Slot slots[] = {{Py_tp_dealloc, runner_free}, {Py_tp_methods, methods}, {0}};

PyType_Spec runner_spec = {"sard._native.Runner", sizeof(RunnerObject), 0,
                           Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots};
