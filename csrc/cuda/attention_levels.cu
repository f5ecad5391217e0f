// Brings deformable attention's table of levels onto the device.
#include "cuda/operators.h"
#include "cuda/upload.h"

namespace gridwarp::cuda {
namespace {

struct LevelJob : LevelTensors {
  Level* levels;
  int64_t count, pixels;
  int rank;
};

// There are only a few levels, so one thread reads them all.
GRIDWARP_KERNEL read_levels_kernel(const __grid_constant__ LevelJob job) {
  if (threadIdx.x != 0) return;
  bool fits = true;
  int64_t first_pixel = 0;
  for (int64_t i = 0; i < job.count; ++i) {
    Level& level = job.levels[i];
    int64_t pixels = 1;
    for (int a = 0; a < job.rank; ++a) {
      const int64_t length = job.shapes[(i + 1) * job.rank - 1 - a];
      fits =
          fits && length > 0 && length <= job.pixels && pixels * length <= job.pixels - first_pixel;
      // No tap lies inside a level of length zero.
      level.size[a] = static_cast<int32_t>(fits ? length : 0);
      pixels *= level.size[a];
    }
    fits = fits && job.starts[i] == first_pixel;
    level.first_pixel = static_cast<int32_t>(first_pixel);
    first_pixel += pixels;
  }
  *job.are_valid = fits && first_pixel == job.pixels;
}

}  // namespace

const Level* levels_on_device(const Attention& a, Runtime& runtime) {
  constexpr int64_t kWords = sizeof(Level) / sizeof(int32_t);
  auto* levels =
      reinterpret_cast<Level*>(upload<int32_t>(a.level_count * kWords, runtime, [&](int64_t i) {
        return bit_cast<Pack<int32_t, kWords>>(a.levels[i / kWords])[static_cast<int>(i % kWords)];
      }));
  if (a.level_tensors.shapes != nullptr) {
    const LevelJob job{a.level_tensors, levels, a.level_count, a.pixels, a.rank};
    launch(read_levels_kernel, job, 1, 1, runtime);
  }
  return levels;
}

}  // namespace gridwarp::cuda
