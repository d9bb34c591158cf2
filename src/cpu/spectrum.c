// DFT and STFT, with their tables made once for a plan and their lines shared among the threads.
#include "cpu/backend.h"
#include "ops/fourier.h"

#include <string.h>

// ---- DFT ----

typedef struct {
    const FourierKernels *kernels;
    const Fourier *fourier;
    Spectrum spectrum;
    const float *input;
    float *output;
} Lines;

// Where a line starts in a tensor with `size` numbers along the transformed axis.
static int64_t line_start(const Spectrum *spectrum, int64_t line, int64_t size) {
    return line / spectrum->inner * size * spectrum->inner + line % spectrum->inner;
}

static void load_line(const Lines *lines, int64_t line, FourierLanes *numbers) {
    const Spectrum *spectrum = &lines->spectrum;
    int64_t parts = spectrum->input_parts, start = line_start(spectrum, line, spectrum->given);
    for (int64_t k = 0; k < spectrum->length; k++) {
        int64_t source = dft_source(spectrum, k);
        if (source >= spectrum->given) continue;
        const float *number = lines->input + (start + source * spectrum->inner) * parts;
        numbers[k].real[line % FOURIER_LINES] = number[0];
        if (parts == 1) continue;
        bool conjugates = spectrum->inverse == (source == k);
        numbers[k].imaginary[line % FOURIER_LINES] = conjugates ? -number[1] : number[1];
    }
}

static void store_line(const Lines *lines, int64_t line, const FourierLanes *numbers) {
    const Spectrum *spectrum = &lines->spectrum;
    int64_t parts = spectrum->output_parts, start = line_start(spectrum, line, spectrum->kept);
    float scale = spectrum->inverse ? 1 / (float)spectrum->length : 1;
    for (int64_t k = 0; k < spectrum->kept; k++) {
        float *number = lines->output + (start + k * spectrum->inner) * parts;
        number[0] = numbers[k].real[line % FOURIER_LINES] * scale;
        if (parts == 1) continue;
        // A real signal's middle bin is real, and rounding must not give it a phase.
        bool is_real = spectrum->input_parts == 1 && 2 * k == spectrum->length;
        float imaginary = is_real ? 0 : numbers[k].imaginary[line % FOURIER_LINES];
        number[1] = spectrum->inverse ? -imaginary * scale : imaginary;
    }
}

static void transform_lines(const void *arguments, Share share) {
    const Lines *lines = arguments;
    const Spectrum *spectrum = &lines->spectrum;
    FourierLanes *numbers = (FourierLanes *)share.scratch;
    for (int64_t group = share.first; group < share.end; group++) {
        int64_t first = group * FOURIER_LINES;
        int64_t end = minimum(first + FOURIER_LINES, spectrum->outer * spectrum->inner);
        memset(numbers, 0, (size_t)spectrum->length * sizeof *numbers);
        for (int64_t line = first; line < end; line++) load_line(lines, line, numbers);
        lines->kernels->transform(lines->fourier, numbers);
        for (int64_t line = first; line < end; line++) store_line(lines, line, numbers);
    }
}

static Status run_dft(const void *arguments, const StepContext *context, Error *error) {
    (void)error;
    const Spectrum *spectrum = &((const Lines *)arguments)->spectrum;
    cpu_parallel(context, divide_up(spectrum->outer * spectrum->inner, FOURIER_LINES),
                 128 * spectrum->length, transform_lines, arguments);
    return SARD_OK;
}

static Status bind_dft(const BindCall *call, Error *error) {
    (void)error;
    Binder *binder = call->binder;
    Tensor inputs[DFT_AXIS + 1];
    for (int i = 0; i <= DFT_AXIS; i++) inputs[i] = call->inputs[i].tensor;
    Spectrum spectrum = dft_resolve(call->node, inputs, &call->outputs[0].tensor);
    Operand input = binder_arrange(binder, &call->inputs[DFT_INPUT], NULL);
    binder_allocate(binder, &call->outputs[0], NULL);

    Lines *lines = BINDER_STEP(binder, "fourier", run_dft, Lines);
    *lines = (Lines){.kernels = cpu_of(call)->kernels->fourier,
                     .fourier = fourier_create(binder_arena(binder), spectrum.length),
                     .spectrum = spectrum};
    binder_need_scratch(binder,
                        memory_size((size_t)fourier_room(spectrum.length), sizeof(FourierLanes)));
    binder_link(binder, (void *)&lines->input, &input);
    binder_link(binder, (void *)&lines->output, &call->outputs[0]);
    return SARD_OK;
}

// ---- STFT ----

// It works in doubles. Models divide the parts of a bin to find its phase, and in floats both parts
// of a quiet bin can cancel to zero.
typedef struct {
    const Fourier *fourier;
    const float *signal, *window;
    Tensor output;
    int64_t samples, parts, step, length;
} Frames;

static void transform_frames(const void *arguments, Share share) {
    const Frames *frames = arguments;
    int64_t count = frames->output.dims[1], bins = frames->output.dims[2], parts = frames->parts;
    Complex *line = (Complex *)share.scratch;
    for (int64_t i = share.first; i < share.end; i++) {
        const float *sample =
            frames->signal + (i / count * frames->samples + i % count * frames->step) * parts;
        for (int64_t k = 0; k < frames->length; k++, sample += parts) {
            double weight = frames->window ? frames->window[k] : 1;
            line[k] = (Complex){sample[0] * weight, parts == 2 ? sample[1] * weight : 0};
        }
        fourier_transform(frames->fourier, line);
        if (parts == 1) stft_settle_phases(line, frames->length);
        float *output = (float *)frames->output.data + 2 * i * bins;
        for (int64_t k = 0; k < bins; k++) {
            output[2 * k] = (float)line[k].real;
            output[2 * k + 1] = (float)line[k].imaginary;
        }
    }
}

static Status run_stft(const void *arguments, const StepContext *context, Error *error) {
    (void)error;
    const Frames *frames = arguments;
    cpu_parallel(context, count_before(&frames->output, 2), 32 * frames->length, transform_frames,
                 frames);
    return SARD_OK;
}

static Status bind_stft(const BindCall *call, Error *error) {
    (void)error;
    Binder *binder = call->binder;
    Tensor inputs[STFT_LENGTH + 1];
    for (int i = 0; i <= STFT_LENGTH; i++) inputs[i] = call->inputs[i].tensor;
    Operand signal = binder_arrange(binder, &call->inputs[STFT_SIGNAL], NULL);
    Operand window = binder_arrange(binder, &call->inputs[STFT_WINDOW], NULL);
    binder_allocate(binder, &call->outputs[0], NULL);
    int64_t length = stft_frame_length(inputs);

    Frames *frames = BINDER_STEP(binder, "fourier", run_stft, Frames);
    *frames = (Frames){.fourier = fourier_create(binder_arena(binder), length),
                       .output = call->outputs[0].tensor,
                       .samples = signal.tensor.dims[1],
                       .parts = count_from(&signal.tensor, 2),
                       .step = element_integer(inputs[STFT_STEP].type, inputs[STFT_STEP].data, 0),
                       .length = length};
    binder_need_scratch(binder, memory_size((size_t)fourier_room(length), sizeof(Complex)));
    binder_link(binder, (void *)&frames->signal, &signal);
    binder_link(binder, (void *)&frames->window, &window);
    binder_link(binder, (void *)&frames->output.data, &call->outputs[0]);
    return SARD_OK;
}

const CpuOperator cpu_spectrum[] = {{"DFT", cpu_accepts_floats, NULL, {bind_dft}},
                                    {"STFT", cpu_accepts_floats, NULL, {bind_stft}},
                                    {0}};
