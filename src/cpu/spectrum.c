// STFT, with its tables made once for a plan and its frames shared among the threads.
#include "cpu/backend.h"
#include "ops/fourier.h"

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
        float *output = (float *)frames->output.data + 2 * i * bins;
        for (int64_t k = 0; k < bins; k++) {
            output[2 * k] = (float)line[k].real;
            output[2 * k + 1] = (float)line[k].imaginary;
        }
    }
}

static Status run(const void *arguments, const StepContext *context, Error *error) {
    (void)error;
    const Frames *frames = arguments;
    cpu_parallel(context, count_before(&frames->output, 2), 32 * frames->length, transform_frames,
                 frames);
    return SARD_OK;
}

static Status bind(const BindCall *call, Error *error) {
    (void)error;
    Binder *binder = call->binder;
    Tensor inputs[STFT_LENGTH + 1];
    for (int i = 0; i <= STFT_LENGTH; i++) inputs[i] = call->inputs[i].tensor;
    Operand signal = binder_arrange(binder, &call->inputs[STFT_SIGNAL], NULL);
    Operand window = binder_arrange(binder, &call->inputs[STFT_WINDOW], NULL);
    binder_allocate(binder, &call->outputs[0], NULL);
    int64_t length = stft_frame_length(inputs);

    Frames *frames = BINDER_STEP(binder, "fourier", run, Frames);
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

const CpuOperator cpu_spectrum[] = {{"STFT", cpu_accepts_floats, NULL, {bind}}, {0}};
