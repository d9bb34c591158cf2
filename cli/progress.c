// A line on the terminal that shows slow work is going on. A thread keeps it up to date, since the
// work is one long call.
#include "support.h"

static Mutex lock = MUTEX_INITIALIZER;
static const char *current;
static double start;
static bool is_shown, has_thread;

static void *keep_up_to_date(void *unused) {
    for (;; thread_sleep(250)) {
        mutex_lock(&lock);
        double elapsed = seconds_now() - start;
        if (current && elapsed >= 1) {
            fprintf(stderr, "\r%s, %.0f s\033[K", current, elapsed);
            is_shown = true;
        }
        mutex_unlock(&lock);
    }
    return unused;
}

void progress(const char *activity) {
    if (!standard_error_is_terminal()) return;
    mutex_lock(&lock);
    if (is_shown) fputs("\r\033[K", stderr);
    is_shown = false;
    current = activity;
    start = seconds_now();
    if (activity && !has_thread) has_thread = thread_launch(keep_up_to_date);
    mutex_unlock(&lock);
}
