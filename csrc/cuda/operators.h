// The operators of the CUDA back end, and the passes that they share.
#pragma once

#include "core/problem.h"

namespace gridwarp::cuda {

void sample(const Sampling& s, const Image& input, const View& output, Runtime& runtime);
void backward(const Sampling& s, const Backward& b, Runtime& runtime);
void affine_grid(const Coordinates& c, const View& grid, Runtime& runtime);
void affine_grid_adjoint(const Coordinates& c, const View& grad_grid, const View& grad_theta,
                         Runtime& runtime);
void resize(const Resizing& r, Runtime& runtime);
void resize_argmax(const Resizing& r, const Image& input, int64_t channels, Runtime& runtime);
void resize_bytes(const Resizing& r, const Image& input, const Image& output, int64_t channels,
                  Runtime& runtime);
void line_pass(const LinePass& pass, Runtime& runtime);
void attend(const Attention& a, const HeadView& output, Runtime& runtime);
void attend_backward(const Attention& a, const AttentionBackward& b, Runtime& runtime);

void sample_labels(const Sampling& s, const Image& input, const View& output, Runtime& runtime);
void resize_labels(const Resizing& r, Runtime& runtime);
void sample_nearest(const Sampling& s, const Image& input, const View& output, Runtime& runtime);
void sample_antialiased(const Sampling& s, const Image& input, const View& output,
                        Runtime& runtime);
void scatter_antialiased(const Sampling& s, const Backward& b, Runtime& runtime);
void resize_by_tables(const Resizing& r, Runtime& runtime);
void scatter_deterministically(const Sampling& s, const View& values, const Image& image,
                               Runtime& runtime);

const Level* levels_on_device(const Attention& a, Runtime& runtime);

// From the float32 sums of a gradient to float16 or bfloat16.
void convert_sums(const void* from, void* to, DType dtype, int64_t count, Runtime& runtime);
// Between flat images of float32 or narrower floats, which must be planar or channels-last.
void copy_image(const Sampling& s, const Image& from, const Image& to, Runtime& runtime);
Image channels_last_copy(const Sampling& s, const Image& image, Runtime& runtime);

}  // namespace gridwarp::cuda
