// The operators that read an image at fractional coordinates. All kernels take those from here.
#pragma once

#include "ops/convolution.h"
#include "ops/resize.h"

enum { MOST_TAPS = 4 };

// What a sample reads along one axis. Pixels that count as zero are left out.
typedef struct {
    int count;
    int64_t indices[MOST_TAPS];
    double weights[MOST_TAPS];
} Taps;

// ---- GridSample(x, grid) ----

typedef enum { BEYOND_ZEROS, BEYOND_BORDER, BEYOND_REFLECTION } Beyond;

typedef struct {
    Interpolation mode;
    Beyond padding_mode;
    bool align_corners;
} GridSample;

extern const Field grid_sample_fields[];

// The taps for one of the grid's coordinates, which span an axis of that size from -1 to 1. NaN
// counts as far before the start.
void grid_taps(const GridSample *sample, int64_t size, double coordinate, Taps *taps);

// The same for a position counted in pixels.
void pixel_taps(const GridSample *sample, int64_t size, double x, Taps *taps);

// ---- DeformConv, whose taps are moved by offsets and sampled linearly, with zeros beyond ----

enum { DEFORM_INPUT, DEFORM_WEIGHTS, DEFORM_OFFSETS, DEFORM_BIAS, DEFORM_MASK };

typedef struct {
    Conv conv;
    int64_t offset_group;
} DeformConv;

// ---- RoiAlign(x, rois, batch_indices) ----

typedef enum { ROI_AVERAGE, ROI_MAX } RoiMode;
typedef enum { ROI_HALF_PIXEL, ROI_OUTPUT_HALF_PIXEL } RoiCoordinates;

typedef struct {
    RoiMode mode;
    RoiCoordinates coordinates;
    int64_t output_height, output_width, sampling_ratio;
    float spatial_scale;
} RoiAlign;

// The samples of one bin of a region along one axis. Those from `first` to `end` - 1 include all
// that lie on the image, and the others count as zero.
typedef struct {
    double origin, step; // Sample i is at origin + i * step.
    int64_t size, count, first, end;
} RoiBin;

// Bin `index` of `bins`, for a region from `start` to `end` along an axis of that size.
RoiBin roi_bin(const RoiAlign *roi, double start, double end, int64_t index, int64_t bins,
               int64_t size);

// Gives two taps, or none for a sample off the image.
void roi_taps(const RoiBin *bin, int64_t sample, Taps *taps);

// Refuses an index that names no image of the batch. `indices` is dense int64.
Status roi_check_indices(const Tensor *indices, int64_t batch, Error *error);
