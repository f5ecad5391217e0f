// The operators of the instruction set being compiled.
#pragma once

#include <cassert>

#include "core/preconditions.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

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

// The operators above hand these calls on.
void sample_labels(const Sampling& s, const Image& input, const View& output, Runtime& runtime);
// Returns false, and does nothing, for a call that does not suit it.
bool copy_affine_runs(const Sampling& s, const Image& input, const View& output, Runtime& runtime);
void correlate(const LinePass& pass, Runtime& runtime);
void resize_labels(const Resizing& r, Runtime& runtime);
void sample_antialiased(const Sampling& s, const Image& input, const View& output,
                        Runtime& runtime);
void scatter_antialiased(const Sampling& s, const Backward& b, Runtime& runtime);

extern const Backend kBackend;

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
