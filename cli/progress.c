// A line on the terminal that shows slow work is going on. A thread keeps it up to date, since the
// work is one long call.
#include <pthread.h>
#include <unistd.h>

#include "support.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static const char *current;
static double start;
static bool is_shown, has_thread;

static void *keep_up_to_date(void *unused) {
    for (;; usleep(250000)) {
        pthread_mutex_lock(&lock);
        double elapsed = seconds_now() - start;
        if (current && elapsed >= 1) {
            fprintf(stderr, "\r%s, %.0f s\033[K", current, elapsed);
            is_shown = true;
        }
        pthread_mutex_unlock(&lock);
    }
    return unused;
}

void progress(const char *activity) {
    if (!isatty(STDERR_FILENO)) return;
    pthread_mutex_lock(&lock);
    if (is_shown) fputs("\r\033[K", stderr);
    is_shown = false;
    current = activity;
    start = seconds_now();
    pthread_t thread;
    if (activity && !has_thread) has_thread = !pthread_create(&thread, NULL, keep_up_to_date, NULL);
    pthread_mutex_unlock(&lock);
}
