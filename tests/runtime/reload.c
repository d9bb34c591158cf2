// Usage: reload LIBRARY DIGITS_MODEL
// Loads the library, runs a model and unloads it, many times. The thread that ran the model ends
// only after the library has gone, and then the process forks: neither may call into it.
#include <dlfcn.h>
#include <pthread.h>
#include <sard.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), exit(1)))
#define CALL(name, ...) ((__typeof__(name) *)dlsym(library, #name))(__VA_ARGS__)

enum { ROUNDS = 20, BATCH = 512 };

static void *library;
static pthread_barrier_t barrier;
static float pictures[BATCH][8][8], answers[ROUNDS][BATCH][10];

static int count_threads(void) {
    char line[256];
    int count = 0;
    FILE *status = fopen("/proc/self/status", "r");
    CHECK(status);
    while (fgets(line, sizeof line, status))
        if (strncmp(line, "Threads:", 8) == 0) count = (int)strtol(line + 8, NULL, 10);
    fclose(status);
    return count;
}

typedef struct {
    const char *model;
    float *answers;
} Round;

static void *run_and_linger(void *argument) {
    const Round *round = argument;
    SardOptions *options;
    SardEngine *engine;
    SardValue *input, *output;
    SardTensor given = {SARD_FLOAT32, 4, (int64_t[]){BATCH, 1, 8, 8}, .data = pictures};
    SardTensor wanted = {SARD_FLOAT32, 2, (int64_t[]){BATCH, 10}, .data = round->answers};
    CHECK(!CALL(sard_options_create, &options, NULL));
    CHECK(!CALL(sard_options_set, options, "threads", "3", NULL));
    CHECK(!CALL(sard_engine_load, round->model, options, &engine, NULL));
    CHECK(!CALL(sard_tensor_create, &given, &input, NULL));
    CHECK(!CALL(sard_tensor_create, &wanted, &output, NULL));
    CHECK(!CALL(sard_run, engine, &input, &output, NULL, NULL));
    CHECK(count_threads() > 2); // The library's workers have started.
    CALL(sard_value_free, input);
    CALL(sard_value_free, output);
    CALL(sard_engine_free, engine);
    CALL(sard_options_free, options);
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    return NULL;
}

static void fork_once(void) {
    int status;
    pid_t child = fork();
    if (child == 0) _exit(0);
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

int main(int count, char **words) {
    CHECK(count == 3 && !pthread_barrier_init(&barrier, NULL, 2));
    for (int i = 0; i < ROUNDS; i++) {
        pthread_t thread;
        Round round = {words[2], answers[i][0]};
        library = dlopen(words[1], RTLD_NOW);
        CHECK(library && !pthread_create(&thread, NULL, run_and_linger, &round));
        pthread_barrier_wait(&barrier);
        CHECK(!dlclose(library) && !dlopen(words[1], RTLD_NOW | RTLD_NOLOAD));
        pthread_barrier_wait(&barrier);
        CHECK(!pthread_join(thread, NULL));
        fork_once();
        CHECK(answers[i][0][0] > 0 && answers[i][BATCH - 1][9] == answers[0][BATCH - 1][9]);
    }
    // A thread that has been joined may be counted for a moment longer.
    for (int tries = 0; count_threads() > 1; tries++) CHECK(tries < 5000 && !usleep(1000));
    return 0;
}
