// Ending a run early: by RunOptions.terminate, or by Ctrl-C.
//
// Python acts on a signal only once native code returns. So a handler of ours sits in front of
// Python's, and raises the cancel flag of the run that the main thread is in.
#include "native.h"

#include <signal.h>
#include <time.h>

enum { TERMINATED = 1, INTERRUPTED = 2 };

#ifndef CLOCK_MONOTONIC_COARSE
#define CLOCK_MONOTONIC_COARSE CLOCK_MONOTONIC
#endif

static unsigned long main_thread;
static PyObject *get_handler, *default_handler;
static struct sigaction next_action;
static volatile int *volatile watched;

static void on_interrupt(int number, siginfo_t *information, void *context) {
    // Another library may have put its handler between two installations of ours.
    static volatile sig_atomic_t is_chaining;
    if (is_chaining) {
        PyErr_SetInterrupt();
        return;
    }
    is_chaining = 1;
    if (next_action.sa_flags & SA_SIGINFO) next_action.sa_sigaction(number, information, context);
    else next_action.sa_handler(number);
    is_chaining = 0;
    volatile int *flag = watched;
    if (flag) *flag |= INTERRUPTED;
}

// A program with a handler of its own may mean to finish its work, so its runs are left alone.
static bool interrupt_would_raise(void) {
    PyObject *handler = PyObject_CallFunction(get_handler, "i", SIGINT);
    if (!handler) PyErr_Clear();
    Py_XDECREF(handler);
    return handler == default_handler;
}

// Each signal.signal() removes our handler, and notebooks call it for every cell.
static void install_handler(void) {
    struct sigaction action;
    if (sigaction(SIGINT, NULL, &action) != 0 || action.sa_sigaction == on_interrupt) return;
    if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN) return;
    if (!interrupt_would_raise()) return;
    next_action = action;
    action.sa_sigaction = on_interrupt;
    action.sa_flags |= SA_SIGINFO;
    sigaction(SIGINT, &action, NULL);
}

void interrupts_watch(volatile int *flag) {
    if (PyThread_get_thread_ident() != main_thread) return;
    // A system call would cost as much as a small model, so look at most once a millisecond.
    static long long last_look;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    long long milliseconds = now.tv_sec * 1000LL + now.tv_nsec / 1000000;
    if (milliseconds != last_look) install_handler();
    last_look = milliseconds;
    watched = flag;
}

void interrupts_unwatch(volatile int *flag) {
    if (PyThread_get_thread_ident() != main_thread) return;
    watched = NULL;
    *flag &= ~INTERRUPTED;
}

static PyObject *import_from(const char *module_name, const char *name) {
    PyObject *module = PyImport_ImportModule(module_name);
    PyObject *found = module ? PyObject_GetAttrString(module, name) : NULL;
    Py_XDECREF(module);
    return found;
}

bool interrupts_prepare(void) {
    if (!(get_handler = import_from("_signal", "getsignal"))) return false;
    if (!(default_handler = import_from("_signal", "default_int_handler"))) return false;
    PyObject *find_thread = import_from("threading", "main_thread");
    PyObject *thread = find_thread ? PyObject_CallNoArgs(find_thread) : NULL;
    PyObject *identifier = thread ? PyObject_GetAttrString(thread, "ident") : NULL;
    if (identifier) main_thread = PyLong_AsUnsignedLong(identifier);
    Py_XDECREF(identifier);
    Py_XDECREF(thread);
    Py_XDECREF(find_thread);
    return !PyErr_Occurred();
}

// ---- The Canceller type, which RunOptions derives from ----

static PyObject *get_terminate(PyObject *self, void *Py_UNUSED(closure)) {
    return PyBool_FromLong(((CancellerObject *)self)->flag & TERMINATED);
}

static int set_terminate(PyObject *self, PyObject *value, void *Py_UNUSED(closure)) {
    int terminate = value ? PyObject_IsTrue(value) : 0;
    if (terminate < 0) return -1;
    ((CancellerObject *)self)->flag = terminate ? TERMINATED : 0;
    return 0;
}

static PyGetSetDef properties[] = {
    {"terminate", get_terminate, set_terminate,
     "While this is true, every run with these options ends early with Fail.", NULL},
    {0},
};

static PyType_Slot slots[] = {{Py_tp_getset, properties}, {0}};

PyType_Spec canceller_spec = {"sard._native.Canceller", sizeof(CancellerObject), 0,
                              Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots};
