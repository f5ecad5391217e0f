// The CPU's sampler with the rules of another library, for its arrays. There are no derivatives.
#include "ops/common/checks.h"
#include "ops/common/registration.h"
#include "ops/sample/sampling.h"

namespace gridwarp::ops {
namespace {

void follow(std::string_view library, ParsedSampling& options) {
  options.pixel_units = library != "batchgenerators";
  if (library == "batchgenerators") options.vote_ties = VoteTies::nearest_even;
  if (library != "itk") return;
  options.rounds_up = true;
  options.vote_ties = VoteTies::lowest;
  options.as_scipy = !options.votes;
  // ITK truncates, but a sum that rounding has left just short of 7 must not become 6.
  options.carry = 1e-9;
}

// Writes into `memory`, in its dtype. `coords` is a grid, or with a `size` a matrix. A spline's
// `input` holds its coefficients.
void sample_like(const Tensor& memory, std::string_view library, const Tensor& input,
                 const Tensor& coords, at::OptionalSymIntArrayRef size, std::string_view mode,
                 std::string_view padding_mode, bool align_corners, std::string_view extent,
                 double fill, bool channels_last) {
  TORCH_CHECK_VALUE(input.is_cpu(), "gridwarp: _sample_like is only for the CPU");
  SampleOptions given;
  given.mode = mode;
  given.padding_mode = padding_mode;
  given.align_corners = align_corners;
  given.extent = extent;
  const double catmull_rom = -0.5;
  const double constants[] = {catmull_rom, fill};
  const auto source = size ? Source::affine : Source::grid;
  Operands call(input, coords, size.value_or(implied_size()),
                pack(parse_sampling(given, source, check_image(input, "input"))),
                Constants(constants, fill == 0 ? 1 : 2));
  follow(library, call.options);
  if (memory.dtype() != input.dtype()) call.options.result_type = memory.scalar_type();
  const Tensor output = allocate_dense(check_sample(call), memory.options(), channels_last, memory);
  if (!prepare_result(output)) return;
  SamplingCall job(call, input, output);
  job.device.backend().sample(job.sampling, image_of(input), Points(output, 1).view(), job.device);
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(gridwarp, m) {
  define_public<sample_like>(m,
                             "_sample_like(Tensor(a!) memory, str library, Tensor input, Tensor "
                             "coords, SymInt[]? size, str mode, str padding_mode, bool "
                             "align_corners, str extent, float fill, bool channels_last) -> ()");
}

}  // namespace gridwarp::ops
