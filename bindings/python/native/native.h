// What the files of the extension module share. Functions follow Python's convention: on failure
// they set an exception and return NULL or false.
#ifndef SARD_PYTHON_NATIVE_H
#define SARD_PYTHON_NATIVE_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "sard.h"

// numpy's own limit, and above Sard's.
enum { MOST_AXES = 64 };

// ---- module.c ----

// Raises the exception that stands for the error, and returns NULL.
PyObject *raise_error(const SardError *error);

// Bytes that are not UTF-8 become lone surrogates, which turn back into the same bytes.
PyObject *text_to_python(const char *bytes, size_t length);
PyObject *name_to_python(const char *name);

// Frees an instance of one of the module's types, once its fields are released.
void free_instance(PyObject *self);

// Builds a list by calling convert on each of count items, stride bytes apart.
PyObject *list_from(const void *items, size_t count, size_t stride,
                    PyObject *(*convert)(const void *item));

// An "O&" converter for a (kind, index) pair.
int device_from_python(PyObject *pair, void *device);

// ---- value.c ----

typedef struct {
    PyObject ob_base;
    SardValue *value;
    PyObject *owner; // Keeps borrowed memory alive. May be NULL.
} ValueObject;

extern PyType_Spec value_spec;
extern PyTypeObject *value_type;

// Takes over one reference to the value, even on failure.
PyObject *value_adopt(SardValue *value, PyObject *owner);

// Borrows the value inside a Value.
SardValue *value_unwrap(PyObject *object);

// Raises TypeError for a value of another kind.
bool value_describe(PyObject *self, SardTensor *tensor);

size_t tensor_element_count(const SardTensor *tensor);
bool tensor_is_dense(const SardTensor *tensor);
PyObject *tensor_shape(const SardTensor *tensor);

// ---- arrays.c ----

// If the object is an aligned, contiguous numpy array of the given type, creates a value over its
// memory, which lasts as long as the array. Otherwise leaves *value NULL.
bool array_borrow(PyObject *object, SardElementType type, SardValue **value);

// Gives an array, list, dict or None. An array of numbers on the host shares the value's memory.
PyObject *value_to_python(SardValue *value, PyObject *owner);

// ---- dlpack.c ----

PyObject *dlpack_export(PyObject *value, PyObject *versioned);
PyObject *dlpack_import(PyObject *unused, PyObject *capsule);

// Describes any tensor of the same library as the first, until Python code next runs.
typedef struct Exchange Exchange;
const Exchange *dlpack_exchange(PyObject *tensor);
bool dlpack_describe(const Exchange *exchange, PyObject *object, SardTensor *tensor);

// ---- settings.c ----

PyObject *open_operators(PyObject *module, PyObject *path);
SardOptions *options_from_settings(PyObject *settings, int log_severity);

// ---- engine.c ----

typedef struct {
    PyObject ob_base;
    SardEngine *engine;
    const SardModelInfo *info;
    PyObject *input_names;      // A list, in the order of the ports.
    PyObject *output_positions; // A dict from names.
} EngineObject;

extern PyType_Spec engine_spec;
extern PyTypeObject *engine_type;

// ---- fill.c ----

PyObject *engine_fill(PyObject *self, PyObject *arguments);

// ---- cancel.c ----

typedef struct {
    PyObject ob_base;
    volatile int flag;
} CancellerObject;

extern PyType_Spec canceller_spec;
extern PyTypeObject *canceller_type;

bool interrupts_prepare(void);

// Between these two calls, Ctrl-C makes *flag non-zero if this is the main thread.
void interrupts_watch(volatile int *flag);
void interrupts_unwatch(volatile int *flag);

// ---- runner.c ----

extern PyType_Spec runner_spec;

#endif
