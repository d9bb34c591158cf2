// Reads handwritten digits with a small convolutional network: digits MODEL SAMPLES
// It shows the quickest way to run a model: into the caller's own memory, with no allocation.
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "sard.h"

enum { SIDE = 8, MOST_INK = 16, DIGITS = 10, REPEATS = 1000 };

static float picture[SIDE][SIDE];
static float probabilities[DIGITS];

static double seconds_now(void) {
#ifdef TIME_UTC
    struct timespec now;
    timespec_get(&now, TIME_UTC);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
#else // MinGW's C library lacks it, but there clock counts time as it passes.
    return (double)clock() / CLOCKS_PER_SEC;
#endif
}

// A sample is a line: the digit that was written, then the ink in each cell.
static bool read_sample(FILE *samples, int *written) {
    char line[256], *next;
    if (!fgets(line, sizeof line, samples)) return false;
    *written = (int)strtol(line, &next, 10);
    for (int row = 0; row < SIDE; row++)
        for (int column = 0; column < SIDE; column++) picture[row][column] = strtof(next, &next);
    return true;
}

static const char *shade(float ink) {
    if (ink > 0.75f * MOST_INK) return "██";
    if (ink > 0.5f * MOST_INK) return "▓▓";
    return ink > 0.2f * MOST_INK ? "░░" : "  ";
}

static void show(int written, int answer, double seconds) {
    for (int row = 0; row < SIDE; row++) {
        for (int column = 0; column < SIDE; column++) fputs(shade(picture[row][column]), stdout);
        if (row == 3) printf("   read as %d, %.1f%% sure", answer, 100 * probabilities[answer]);
        if (row == 4) printf("   written as %d; %.1f µs a run", written, 1e6 * seconds);
        putchar('\n');
    }
    putchar('\n');
}

static int likeliest_digit(void) {
    int best = 0;
    for (int digit = 1; digit < DIGITS; digit++)
        if (probabilities[digit] > probabilities[best]) best = digit;
    return best;
}

// Returns whether there were samples, and all were read rightly.
static bool classify(SardEngine *engine, SardValue *input, SardValue *output, FILE *samples,
                     SardError *error) {
    int count = 0, right = 0;
    for (int written; read_sample(samples, &written); count++) {
        double start = seconds_now();
        for (int i = 0; i < REPEATS; i++)
            if (sard_run(engine, &input, &output, NULL, error)) return false;
        int answer = likeliest_digit();
        show(written, answer, (seconds_now() - start) / REPEATS);
        right += answer == written;
    }
    printf("%d of %d right. The network was not trained on these pictures.\n"
           "Data: E. Alpaydin and C. Kaynak, Optical Recognition of Handwritten Digits.\n",
           right, count);
    return count > 0 && right == count;
}

int main(int argument_count, char **arguments) {
    if (argument_count != 3) {
        fputs("usage: digits MODEL SAMPLES\n", stderr);
        return 2;
    }
    FILE *samples = fopen(arguments[2], "r");
    if (!samples) {
        perror(arguments[2]);
        return 1;
    }

    const SardTensor input_tensor = {
        .type = SARD_FLOAT32, .rank = 4, .dims = (int64_t[]){1, 1, SIDE, SIDE}, .data = picture};
    const SardTensor output_tensor = {
        .type = SARD_FLOAT32, .rank = 2, .dims = (int64_t[]){1, DIGITS}, .data = probabilities};
    SardEngine *engine = NULL;
    SardValue *input = NULL, *output = NULL;
    SardError error = {0};
    bool succeeded = sard_engine_load(arguments[1], NULL, &engine, &error) == SARD_OK &&
                     sard_tensor_create(&input_tensor, &input, &error) == SARD_OK &&
                     sard_tensor_create(&output_tensor, &output, &error) == SARD_OK &&
                     classify(engine, input, output, samples, &error);
    if (error.code) fprintf(stderr, "digits: %s\n", error.message);

    sard_value_free(output);
    sard_value_free(input);
    sard_engine_free(engine);
    fclose(samples);
    return succeeded ? 0 : 1;
}
