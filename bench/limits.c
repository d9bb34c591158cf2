// Measures the machine's limits on a number of threads, and prints them as JSON.
// Compile with -O2 -march=native -ffp-contract=fast -pthread.
#define _POSIX_C_SOURCE 200809L

#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#if defined(__AVX512BW__)
#define VECTOR_BYTES 64
#elif defined(__AVX2__)
#define VECTOR_BYTES 32
#else
#define VECTOR_BYTES 16
#endif

typedef float Floats __attribute__((vector_size(VECTOR_BYTES)));
typedef uint32_t Integers __attribute__((vector_size(VECTOR_BYTES)));

// dot_bytes adds the products of bytes to `sums`, in the quickest way that the processor has.
#if defined(__AVX2__)
#include <immintrin.h>
#if VECTOR_BYTES == 64
#define X86(name) _mm512_##name
typedef __m512i Native;
#else
#define X86(name) _mm256_##name
typedef __m256i Native;
#endif
static inline Integers dot_bytes(Integers sums, Integers left, Integers right) {
#if defined(__AVX512VNNI__) || (defined(__AVXVNNI__) && VECTOR_BYTES == 32)
    return (Integers)X86(dpbusd_epi32)((Native)sums, (Native)left, (Native)right);
#else
    Native pairs = X86(maddubs_epi16)((Native)left, (Native)right);
    return sums + (Integers)X86(madd_epi16)(pairs, X86(set1_epi16)(1));
#endif
}
#elif defined(__ARM_FEATURE_DOTPROD)
#include <arm_neon.h>
static inline Integers dot_bytes(Integers sums, Integers left, Integers right) {
    return vdotq_u32(sums, (uint8x16_t)left, (uint8x16_t)right);
}
#else
// No byte product here: one multiply-add for each vector bounds any way of making it.
static inline Integers dot_bytes(Integers sums, Integers left, Integers right) {
    return sums + left * right;
}
#endif

enum {
    CHAINS = 12, // Independent sums: enough to hide the latency, few enough for 16 registers.
    STEPS = 10000000,
    STREAMS = 4, // A core fetches more from several places at once than from one.
    ROUNDS = 10,
    MOST_THREADS = 1024,
};
#define TOTAL_BYTES ((size_t)1 << 29) // Far beyond any cache.

typedef struct {
    const Integers *memory;
    size_t count;
    volatile Floats float_sink; // Volatile, so that the compiler can neither know nor drop a value.
    volatile Integers integer_sink;
} Worker;

static void *multiply_floats(void *argument) {
    Worker *worker = argument;
    Floats factor = worker->float_sink, sums[CHAINS];
    for (int i = 0; i < CHAINS; i++) sums[i] = worker->float_sink;
    for (int step = 0; step < STEPS; step++) {
#pragma GCC unroll 12
        for (int i = 0; i < CHAINS; i++) sums[i] += sums[i] * factor;
    }
    for (int i = 0; i < CHAINS; i++) worker->float_sink = sums[i];
    return NULL;
}

static void *multiply_bytes(void *argument) {
    Worker *worker = argument;
    Integers factor = worker->integer_sink, sums[CHAINS];
    for (int i = 0; i < CHAINS; i++) sums[i] = worker->integer_sink;
    for (int step = 0; step < STEPS; step++) {
#pragma GCC unroll 12
        for (int i = 0; i < CHAINS; i++) sums[i] = dot_bytes(sums[i], sums[i], factor);
    }
    for (int i = 0; i < CHAINS; i++) worker->integer_sink = sums[i];
    return NULL;
}

static void *read_memory(void *argument) {
    Worker *worker = argument;
    size_t length = worker->count / STREAMS;
    Integers sum = {0};
    for (size_t i = 0; i < length; i++) {
#pragma GCC unroll 4
        for (size_t stream = 0; stream < STREAMS; stream++)
            sum += worker->memory[stream * length + i];
    }
    worker->integer_sink = sum;
    return NULL;
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static void fail(const char *message) {
    fprintf(stderr, "limits: %s\n", message);
    exit(1);
}

static double best_seconds(void *(*work)(void *), Worker *workers, long thread_count) {
    double best = 0;
    for (int round = 0; round < ROUNDS; round++) {
        pthread_t threads[MOST_THREADS];
        double start = now();
        for (long i = 1; i < thread_count; i++)
            if (pthread_create(&threads[i], NULL, work, &workers[i])) fail("cannot start a thread");
        work(&workers[0]);
        for (long i = 1; i < thread_count; i++) pthread_join(threads[i], NULL);
        double seconds = now() - start;
        if (round == 0 || seconds < best) best = seconds;
    }
    return best;
}

int main(int argument_count, char **arguments) {
    long threads = argument_count == 2 ? strtol(arguments[1], NULL, 10) : 0;
    if (threads < 1 || threads > MOST_THREADS) fail("expected a thread count from 1 to 1024");
    Integers *memory = aligned_alloc(VECTOR_BYTES, TOTAL_BYTES);
    if (!memory) fail("out of memory");
    memset(memory, 1, TOTAL_BYTES);

    static Worker workers[MOST_THREADS];
    size_t count = TOTAL_BYTES / VECTOR_BYTES / threads;
    for (long i = 0; i < threads; i++) workers[i] = (Worker){memory + i * count, count, {0}, {0}};

    double operations = 2.0 * STEPS * CHAINS * VECTOR_BYTES * threads; // On bytes.
    printf("{\"float_operations\": %g, \"int8_operations\": %g, \"bytes_read\": %g}\n",
           operations / sizeof(float) / best_seconds(multiply_floats, workers, threads),
           operations / best_seconds(multiply_bytes, workers, threads),
           TOTAL_BYTES / best_seconds(read_memory, workers, threads));
    free(memory);
    return 0;
}
