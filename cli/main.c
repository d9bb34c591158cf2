// The sard command: its table of commands and flags, help, and reading the command line.
#include <math.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include "command.h"

typedef struct {
    const char *name;
    enum { NO_OPERAND, MODEL, MODEL_AND_INPUTS } operands;
    int (*run)(const Arguments *arguments);
    const char *summary;
} Command;

static const Command commands[] = {
    {"run", MODEL_AND_INPUTS, command_run, "Run a model and show its outputs"},
    {"info", MODEL, command_info, "Show inputs, outputs, operators, and all that Sard cannot run"},
    {"bench", MODEL_AND_INPUTS, command_bench, "Measure latency, throughput, load time and memory"},
    {"explain", MODEL_AND_INPUTS, command_explain, "Show the steps that run, after fusion"},
    {"check", MODEL_AND_INPUTS, command_check, "Compare the optimised answers with the reference"},
    {"compile", MODEL, command_compile, "Save a model as an engine, which loads much sooner"},
    {"doctor", NO_OPERAND, command_doctor, "Show what this machine offers, and what is missing"},
};

typedef struct {
    const char *name;
    const char *value;                      // What help calls its value, or NULL if it takes none.
    const char *commands;                   // Those that take it, or NULL for all.
    enum { SINGLE, REPEATED, OPTION } kind; // An OPTION sets the library's option of its name.
    size_t field;
    const char *summary;
} Flag;

#define FIELD(name) offsetof(Arguments, name)
#define RUNNING "run bench explain check"
#define LOADING RUNNING " compile"

static const Flag flags[] = {
    {"device", "cpu|cuda[:N]", LOADING " doctor", OPTION, 0, "Where to compute"},
    {"precision", "fp32|fp16|bf16", LOADING, OPTION, 0, "The type to compute in"},
    {"threads", "N", LOADING, OPTION, 0, "The most threads to use"},
    {"arch", "sm_NN", "compile explain", OPTION, 0, "The GPU architecture to compile for"},
    {"option", "NAME=VALUE", LOADING " info", REPEATED, FIELD(options),
     "Any option of the library"},
    {"shape", "NAME=1x128", LOADING, REPEATED, FIELD(shapes),
     "An input's shape or a named dimension's size; a range is MIN:USUAL:MAX"},
    {"verbose", NULL, LOADING, SINGLE, FIELD(verbose), "Show all of the library's messages"},
    {"json", NULL, NULL, SINGLE, FIELD(json), "Write one JSON object"},
    {"out", "FOLDER", "run", SINGLE, FIELD(out), "Write the outputs there as .npy files"},
    {"out", "FILE", "compile", SINGLE, FIELD(out),
     "Or -o. NAME_ctx.onnx, or NAME.sard for a bare one"},
    {"embed", NULL, "compile", SINGLE, FIELD(embed), "Put the engine inside the ONNX file"},
    {"runs", "N", "bench", SINGLE, FIELD(runs), "How many runs to time"},
    {"seconds", "S", "bench", SINGLE, FIELD(seconds), "How long to time runs for (2)"},
    {"profile", NULL, "bench", SINGLE, FIELD(profile), "Show the time of each step and kernel"},
    {"trace", "FILE", "bench", SINGLE, FIELD(trace), "Write one run's steps for Perfetto"},
    {"dot", NULL, "explain", SINGLE, FIELD(dot), "Write a graph for Graphviz"},
    {"tolerance", "T", "check", SINGLE, FIELD(tolerance),
     "The difference allowed, as a share of the largest value"},
};

static bool takes(const Command *command, const Flag *flag) {
    return !flag->commands || strstr(flag->commands, command->name);
}

static int show_overview(void) {
    puts("Sard runs ONNX models.\n\nusage: sard COMMAND [MODEL] [INPUT]... [FLAG]...\n");
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        printf("  %-9s %s\n", commands[i].name, commands[i].summary);
    puts("\n`sard COMMAND --help` lists a command's flags, and `sard --version` the version.");
    return EXIT_SUCCESS;
}

static int show_help(const Command *command) {
    static const char *const operands[] = {"", " MODEL", " MODEL [INPUT]..."};
    printf("%s.\n\nusage: sard %s%s [FLAG]...\n\n", command->summary, command->name,
           operands[command->operands]);
    if (command->operands == MODEL_AND_INPUTS)
        puts(
            "An input is NAME=FILE.npy, NAME=FILE.pb, NAME=[1,2,3], or NAME=1 to fill it with one\n"
            "value. Inputs that are left out are made up.\n");
    for (const Flag *flag = flags; flag < flags + COUNT_OF(flags); flag++)
        if (takes(command, flag))
            printf("  --%-26s %s\n", format("%s %s", flag->name, flag->value ? flag->value : ""),
                   flag->summary);
    return EXIT_SUCCESS;
}

static const Flag *find_flag(const Command *command, const char *word) {
    if (!strcmp(word, "-o")) word = "--out";
    size_t length = strcspn(word, "=");
    for (const Flag *flag = flags; flag < flags + COUNT_OF(flags); flag++)
        if (word[1] == '-' && length == 2 + strlen(flag->name) &&
            !strncmp(word + 2, flag->name, length - 2) && takes(command, flag))
            return flag;
    fail_usage("`sard %s` has no flag %.*s", command->name, (int)length, word);
}

static void add_word(Words *words, const char *word) { *APPEND(words->items, words->count) = word; }

// Returns the last word that the flag used.
static char **read_flag(const Command *command, char **word, Arguments *arguments) {
    const Flag *flag = find_flag(command, *word);
    const char *equals = strchr(*word, '='), *value = "";
    if (equals && !flag->value) fail_usage("--%s takes no value", flag->name);
    if (flag->value && !(value = equals ? equals + 1 : *++word))
        fail_usage("--%s needs a value: %s", flag->name, flag->value);
    void *field = (char *)arguments + flag->field;
    switch (flag->kind) {
    case SINGLE: *(const char **)field = value; break;
    case REPEATED: add_word(field, value); break;
    case OPTION: add_word(&arguments->options, format("%s=%s", flag->name, value)); break;
    }
    return word;
}

static void read_operand(const Command *command, const char *word, Arguments *arguments) {
    if (command->operands != NO_OPERAND && !arguments->model) arguments->model = word;
    else if (command->operands == MODEL_AND_INPUTS) add_word(&arguments->inputs, word);
    else fail_usage("`sard %s` has no use for '%s'", command->name, word);
}

static bool asks_for_help(const char *word) {
    return !strcmp(word, "--help") || !strcmp(word, "-h");
}

static int start_command(const Command *command, char **words) {
    Arguments arguments = {0};
    bool flags_ended = false;
    for (char **word = words; *word; word++) {
        if (flags_ended || **word != '-') read_operand(command, *word, &arguments);
        else if (!strcmp(*word, "--")) flags_ended = true;
        else if (asks_for_help(*word)) return show_help(command);
        else word = read_flag(command, word, &arguments);
    }
    if (command->operands != NO_OPERAND && !arguments.model)
        fail_usage("`sard %s` needs a model", command->name);
    return command->run(&arguments);
}

double number_argument(const char *flag, const char *text, double lowest, double fallback) {
    if (!text) return fallback;
    char *end;
    double number = strtod(text, &end);
    if (end == text || *end || !isfinite(number) || number < lowest)
        fail_usage("--%s is '%s', expected a number of at least %g", flag, text, lowest);
    return number;
}

static const Command *find_command(const char *word) {
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (!strcmp(word, commands[i].name)) return &commands[i];
    fail_usage("there is no command '%s'", word);
}

static int dispatch(char **words) {
    if (!*words) fail_usage("a command is needed");
    if (asks_for_help(*words) || !strcmp(*words, "help"))
        return words[1] ? show_help(find_command(words[1])) : show_overview();
    if (!strcmp(*words, "--version")) return printf("sard %s\n", sard_version()) < 0;
    return start_command(find_command(*words), words + 1);
}

int main(int count, char **words) {
    if (!(words = program_start(words))) fail("out of memory");
    int status = dispatch(words + (count > 0));
    close_file(stdout, "to standard output");
    return status;
}
