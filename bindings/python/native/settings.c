// From a session's list of settings to the library's options.
#include "native.h"

#include <stdio.h>
#include <string.h>

#include "ort/operator_library.h"

// ---- Libraries of custom operators, as capsules ----

static const char OPERATORS[] = "sard.operators";

static void close_operators(PyObject *capsule) {
    operator_library_close(PyCapsule_GetPointer(capsule, OPERATORS));
}

PyObject *open_operators(PyObject *Py_UNUSED(module), PyObject *path) {
    if (!PyUnicode_FSConverter(path, (void *)&path)) return NULL;
    OperatorLibrary *library;
    SardError error;
    SardStatus status = operator_library_open(PyBytes_AsString(path), &library, &error);
    Py_DECREF(path);
    if (status) return raise_error(&error);
    PyObject *capsule = PyCapsule_New(library, OPERATORS, close_operators);
    if (!capsule) operator_library_close(library);
    return capsule;
}

// ---- Settings ----

// Programs pass keys meant for any runtime and version, so an unknown one is only a warning, unless
// it is addressed to Sard.
static bool set_option(SardOptions *options, const char *name, PyObject *text) {
    static const char prefix[] = "sard.";
    bool is_own = strncmp(name, prefix, strlen(prefix)) == 0;
    if (is_own) name += strlen(prefix);
    if (!PyUnicode_FSConverter(text, (void *)&text)) return false;
    SardError error;
    SardStatus status = sard_options_set(options, name, PyBytes_AsString(text), &error);
    Py_DECREF(text);
    if (status == SARD_UNSUPPORTED && !is_own)
        return PyErr_WarnFormat(PyExc_UserWarning, 4, "setting ignored: %s", error.message) == 0;
    if (status) raise_error(&error);
    return !status;
}

// A setting is a name with an option's text, the bytes of a file, a library of operators, or an
// initializer's value.
static bool apply_setting(SardOptions *options, PyObject *setting) {
    const char *name;
    PyObject *value;
    if (!PyArg_Parse(setting, "(sO)", &name, &value)) return false;
    if (PyUnicode_Check(value)) return set_option(options, name, value);
    SardError error;
    SardStatus status;
    if (PyBytes_Check(value)) {
        status = sard_options_add_file(options, name, PyBytes_AsString(value),
                                       (size_t)PyBytes_Size(value), &error);
    } else if (PyCapsule_IsValid(value, OPERATORS)) {
        status = operator_library_add(PyCapsule_GetPointer(value, OPERATORS), options, &error);
    } else {
        SardValue *tensor = value_unwrap(value);
        if (!tensor) return false;
        status = sard_options_add_initializer(options, name, tensor, &error);
    }
    if (status) raise_error(&error);
    return !status;
}

// Writes to standard error, as ONNX Runtime does. The thread may be one that Python does not know.
// The levels are numbered as that runtime's severities are.
static void log_message(void *lowest, SardLogLevel level, const char *message) {
    static const char *const labels[] = {"detail", "info", "warning"};
    if ((intptr_t)level >= (intptr_t)lowest)
        fprintf(stderr, "sard: %s: %s\n", labels[level], message);
}

SardOptions *options_from_settings(PyObject *settings, int log_severity) {
    SardOptions *options;
    SardError error;
    if (sard_options_create(&options, &error)) {
        raise_error(&error);
        return NULL;
    }
    sard_options_set_logger(options, log_message, (void *)(intptr_t)log_severity);
    for (Py_ssize_t i = 0; i < PyList_Size(settings); i++) {
        if (apply_setting(options, PyList_GetItem(settings, i))) continue;
        sard_options_free(options);
        return NULL;
    }
    return options;
}
