// Resize, and its adjoint, as a gather: each line of the result comes from a few source lines.
#include "core/resize.h"

#include "cpu/operators.h"
#include "cpu/plan/walk.h"
#include "cpu/simd/memory.h"
#include "cpu/simd/prefetch.h"
#include "cpu/tile/block.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {
namespace {

template <class F>
class Plan {
 public:
  Plan(const Resizing& r, Runtime& runtime)
      : resizing(r), from_line(from_size(r)[0] * r.inner), to_line(to_size(r)[0] * r.inner) {
    for (int a = 0; a < kMaxRank; ++a) {
      tables[a] = resize_table_of<F>(r, a, runtime, [](auto table, auto axis, int64_t count) {
        for (int64_t i = 0; i < count; ++i) table.fill(axis, i);
      });
    }
    const int64_t from_lines = r.outer * from_size(r)[1] * from_size(r)[2];
    workers = workers_for(runtime, (lines() * to_line + from_lines * from_line) / 4);
  }

  int64_t lines() const { return resizing.outer * to_size(resizing)[1] * to_size(resizing)[2]; }

  // Calls body(source_line, weight) for the lines that make up `line`, in memory order.
  template <class Body>
  void for_sources(int64_t line, const Body& body) const {
    const int64_t* from = from_size(resizing);
    const int64_t* to = to_size(resizing);
    const int64_t y = line % to[1];
    const int64_t z = line / to[1] % to[2];
    const int64_t volume = line / to[1] / to[2];
    const Run rows = tables[1].runs[y];
    const Run planes = tables[2].runs[z];
    for (int k = 0; k < planes.count; ++k) {
      for (int j = 0; j < rows.count; ++j) {
        body((volume * from[2] + planes.first + k) * from[1] + rows.first + j,
             tables[2].weight(z, k) * tables[1].weight(y, j));
      }
    }
  }

  // Calls body(worker, lines) once per thread.
  template <class Body>
  void for_workers(Runtime& runtime, const Body& body) const {
    parallel_ranges(runtime, workers, workers, [&](Range range) {
      for (int64_t w = range.begin; w < range.end; ++w) body(w, share(lines(), w, workers));
    });
  }

  const Resizing& resizing;
  int64_t from_line, to_line;  // in elements
  ResizeTable<F> tables[kMaxRank];
  int workers;
};

// The innermost axis, with one entry per element so that narrow pixels vectorise too.
template <class F>
struct LineTable {
  int32_t* index;  // [depth][length]
  F* weight;       // the same; NaN where an element has fewer terms
  int64_t length;
  int depth;
};

// Beyond this many terms per element, or channels, a table per element no longer pays.
constexpr int kMaxTableDepth = 16;

template <class F>
LineTable<F> line_table_of(const Plan<F>& plan, Runtime& runtime) {
  const int64_t inner = plan.resizing.inner;
  const ResizeTable<F>& table = plan.tables[0];
  int depth = 0;
  for (int64_t x = 0; x < plan.to_line / inner; ++x) depth = larger(depth, table.runs[x].count);
  if (inner >= kLanes<F> || depth > kMaxTableDepth || plan.from_line > INT32_MAX) return {};

  const int64_t length = ceil_div(plan.to_line, kLanes<F>) * kLanes<F>;
  const LineTable<F> line{scratch_array<int32_t>(runtime, depth * length),
                          scratch_array<F>(runtime, depth * length), length, depth};
  for (int64_t i = 0, x = 0, c = 0; i < length; ++i) {
    const Run run = table.runs[x];
    // Unused terms point at a neighbour, so that a vector's reads stay close together.
    const int64_t last =
        smaller<int64_t>(run.first + larger(run.count, 1), plan.from_line / inner) - 1;
    for (int k = 0; k < depth; ++k) {
      line.index[k * length + i] =
          static_cast<int32_t>(smaller<int64_t>(run.first + k, last) * inner + c);
      line.weight[k * length + i] = k < run.count ? table.weight(x, k) : static_cast<F>(NAN);
    }
    if (i + 1 < plan.to_line && ++c == inner) {
      c = 0;
      ++x;
    }
  }
  return line;
}

// Reads a vector of elements at nearly ascending indices from a line of `length`.
template <class V, class T>
GRIDWARP_INLINE V pick(const T* line, [[maybe_unused]] int64_t length, const int32_t* index) {
#ifdef __AVX2__
  if constexpr (sizeof(T) == 4) {
    // When the indices lie close together, two loads and a permute replace eight loads.
    using Indices = Vec<uint32_t, 8>;
    const Indices relative = load_bytes<Indices>(index) - static_cast<uint32_t>(index[0]);
    if (index[0] + int64_t{16} <= length && mask_bits(relative > 15U) == 0) {
      const auto from = [&](int offset) GRIDWARP_LAMBDA {
        return _mm256_permutevar8x32_ps(load_bytes<__m256>(line + index[0] + offset),
                                        bit_cast<__m256i>(relative));
      };
      if (mask_bits(relative > 7U) == 0) return bit_cast<V>(from(0));
      return bit_cast<V>(_mm256_blendv_ps(from(0), from(8), bit_cast<__m256>(relative << 28U)));
    }
  }
#endif
  return load_pieces<V, sizeof(T)>([&](int i) GRIDWARP_LAMBDA { return line + index[i]; });
}

// to = weight * from, plus what `to` holds if `add`.
template <class S, class F>
GRIDWARP_INLINE void add_scaled(const S* from, F weight, F* to, int64_t count, bool add) {
  int64_t i = 0;
  const auto run = [&]<class V>(V) GRIDWARP_LAMBDA {
    constexpr int N = kCountIn<V>;
    for (; i + N <= count; i += N) {
      store(to + i, mul_add(broadcast<V>(weight), load<V>(from + i), add ? load<V>(to + i) : V{}));
    }
  };
  run(Lanes<F>{});
  run(F{});
}

// Resizes one line along the innermost axis. With `add`, continues the sums in `to` term by term.
template <class F>
void resize_line(const Plan<F>& plan, const LineTable<F> line, const F* from, F* to, bool add) {
  using V = Lanes<F>;
  constexpr int N = kLanes<F>;
  const int64_t from_line = plan.from_line;
  if (line.index != nullptr) {
    for (int64_t i = 0; i < line.length; i += N) {
      V sum = add ? load<V>(to + i) : V{};
      for (int64_t at = i; at < line.depth * line.length; at += line.length) {
        const V weight = load<V>(line.weight + at);
        const V next = mul_add(weight, pick<V>(from, from_line, line.index + at), sum);
        sum = Math<V>::abs(weight) >= V{} ? next : sum;
      }
      store(to + i, sum);
    }
    return;
  }
  const int64_t inner = plan.resizing.inner;
  const ResizeTable<F> table = plan.tables[0];
  for (int64_t x = 0, width = plan.to_line / inner; x < width; ++x, to += inner) {
    const Run run = table.runs[x];
    if (run.count == 0 && !add) memset(to, 0, inner * sizeof(F));
    for (int k = 0; k < run.count; ++k) {
      add_scaled(from + (run.first + k) * inner, table.weight(x, k), to, inner, add || k > 0);
    }
  }
}

// Per-thread lines in F, with room for a partial vector.
template <class F>
class Lines {
 public:
  Lines(const Plan<F>& plan, int64_t length, int count, Runtime& runtime)
      : stride_(ceil_div(length, kFloatsPerCacheLine) * kFloatsPerCacheLine + kFloatsPerCacheLine),
        count_(count),
        data_(scratch_array<F>(runtime, plan.workers * count * stride_)) {}
  F* at(int64_t worker, int64_t line = 0) const {
    return data_ + (worker * count_ + line) * stride_;
  }

 private:
  int64_t stride_, count_;
  F* data_;
};

// For pixels of at least a vector and few terms each: sums them in registers, in memory order.
template <class S, class F>
bool resize_line_directly(const Plan<F>& plan, int64_t line) {
  using V = Lanes<F>;
  constexpr int kMostLines = 4;
  const Resizing& r = plan.resizing;
  const int64_t inner = r.inner;
  if (inner < kLanes<F> || r.taps > 2) return false;
  const S* sources[kMostLines];
  F weights[kMostLines];
  int64_t lines = 0;
  plan.for_sources(line, [&](int64_t source, F weight) {
    if (lines < kMostLines) {
      sources[lines] = static_cast<const S*>(r.from) + source * plan.from_line;
      weights[lines] = weight;
    }
    ++lines;
  });
  if (lines > kMostLines) return false;

  const ResizeTable<F> table = plan.tables[0];
  S* out = static_cast<S*>(r.to) + line * plan.to_line;
  for (int64_t x = 0, width = to_size(r)[0]; x < width; ++x, out += inner) {
    const Run run = table.runs[x];
    const auto sum_vectors = [&]<int N>(int64_t c, Constant<N>) GRIDWARP_LAMBDA {
      Pack<V, N> sums{};
      for (int j = 0; j < lines; ++j) {
        for (int k = 0; k < run.count; ++k) {
          const S* pixel = sources[j] + (run.first + k) * inner + c;
          const V weight = broadcast<V>(weights[j] * table.weight(x, k));
          GRIDWARP_UNROLL
          for (int v = 0; v < N; v += 2) prefetch(pixel + v * kLanes<F>, 4 * kStreamAhead);
          GRIDWARP_UNROLL
          for (int v = 0; v < N; ++v)
            sums[v] = mul_add(weight, load<V>(pixel + v * kLanes<F>), sums[v]);
        }
      }
      GRIDWARP_UNROLL
      for (int v = 0; v < N; ++v) {
        if (v % 2 == 0) prefetch(out + c + v * kLanes<F>, 4 * kStreamAhead);
        store(out + c + v * kLanes<F>, sums[v]);
      }
    };
    int64_t c = 0;
    for (; c + 8 * kLanes<F> <= inner; c += 8 * kLanes<F>) sum_vectors(c, Constant<8>{});
    for (; c < inner; c += kLanes<F>) sum_vectors(smaller(c, inner - kLanes<F>), Constant<1>{});
  }
  return true;
}

template <class S>
void resize_blended(const Resizing& r, Runtime& runtime) {
  using F = SumOf<S>;
  const Plan<F> plan(r, runtime);
  const LineTable<F> table = line_table_of(plan, runtime);
  const auto* from = static_cast<const S*>(r.from);
  // The pass along x is the dear one, so it runs on whichever side has fewer lines. The adjoint of
  // nearest always starts with it, which adds in memory order as TensorFlow does.
  const bool grows = to_size(r)[1] * to_size(r)[2] > from_size(r)[1] * from_size(r)[2];
  const bool caches = r.taps > 1 && grows && !r.adjoint;
  const int slots = caches ? power(r.taps, r.rank - 1) : 1;
  const Lines<F> sources(plan, plan.from_line, 1, runtime);
  const Lines<F> resized(plan, plan.to_line, slots + 1, runtime);

  plan.for_workers(runtime, [&](int64_t worker, Range lines) {
    F* source = sources.at(worker);
    const auto widened = [&](int64_t line) {
      if constexpr (std::is_same_v<S, F>) return from + line * plan.from_line;
      add_scaled(from + line * plan.from_line, F{1}, source, plan.from_line, false);
      return static_cast<const F*>(source);
    };
    int64_t cached[kMaxTaps * kMaxTaps];
    for (int64_t& line : cached) line = -1;

    for (int64_t line = lines.begin; line < lines.end; ++line) {
      if (resize_line_directly<S>(plan, line)) continue;
      S* out = static_cast<S*>(r.to) + line * plan.to_line;
      F* sum = resized.at(worker, slots);
      if constexpr (std::is_same_v<S, F>) {
        if (caches || table.index == nullptr || table.length == plan.to_line) sum = out;
      }
      bool started = false;
      plan.for_sources(line, [&](int64_t source_line, F weight) {
        if (r.taps == 1) {
          resize_line(plan, table, widened(source_line), sum, started);
        } else if (caches) {
          const int64_t height = from_size(r)[1];
          const int64_t slot =
              (source_line / height * r.taps + source_line % height % r.taps) % slots;
          if (cached[slot] != source_line) {
            resize_line(plan, table, widened(source_line), resized.at(worker, slot), false);
            cached[slot] = source_line;
          }
          add_scaled(resized.at(worker, slot), weight, sum, plan.to_line, started);
        } else {
          add_scaled(from + source_line * plan.from_line, weight, source, plan.from_line, started);
        }
        started = true;
      });
      if (!started) {
        memset(out, 0, plan.to_line * sizeof(S));
        continue;
      }
      if (r.taps > 1 && !caches) resize_line(plan, table, source, sum, false);
      if (static_cast<void*>(sum) != out) {
        write_block(Block<F>{sum, 0, 1}, View{out, r.dtype, 0, 0, 1}, 1, plan.to_line);
      }
    }
  });
}

template <class Bits>
void copy_line(const Plan<float>& plan, const int32_t* index, const Bits* from, Bits* to) {
  const int64_t inner = plan.resizing.inner;
  const int64_t length = plan.to_line;
  if (index == nullptr) {
    for (int64_t x = 0; x * inner < length; ++x) {
      memcpy(to + x * inner, from + plan.tables[0].runs[x].first * inner, inner * sizeof(Bits));
    }
    return;
  }
  int64_t i = 0;
  if constexpr (sizeof(Bits) == 4) {
    for (const int64_t from_line = plan.from_line; i + kLanes<Bits> <= length; i += kLanes<Bits>) {
      store_lanes(to + i, pick<Lanes<Bits>>(from, from_line, index + i));
    }
  }
#pragma GCC unroll 4
  for (; i < length; ++i) to[i] = from[index[i]];
}

template <class Bits>
void resize_nearest(const Resizing& r, Runtime& runtime) {
  const Plan<float> plan(r, runtime);
  const int32_t* index = line_table_of(plan, runtime).index;
  plan.for_workers(runtime, [&](int64_t, Range lines) {
    int64_t previous = -1;
    for (int64_t line = lines.begin; line < lines.end; ++line) {
      Bits* out = static_cast<Bits*>(r.to) + line * plan.to_line;
      plan.for_sources(line, [&](int64_t source, float) {
        if (source == previous) {
          memcpy(out, out - plan.to_line, plan.to_line * sizeof(Bits));
        } else {
          copy_line(plan, index, static_cast<const Bits*>(r.from) + source * plan.from_line, out);
        }
        previous = source;
      });
    }
  });
}

// The adjoint of nearest for integers, which wrap around.
template <class Bits>
void sum_integers(const Resizing& r, Runtime& runtime) {
  const Plan<float> plan(r, runtime);
  plan.for_workers(runtime, [&](int64_t, Range lines) {
    for (int64_t line = lines.begin; line < lines.end; ++line) {
      Bits* out = static_cast<Bits*>(r.to) + line * plan.to_line;
      memset(out, 0, plan.to_line * sizeof(Bits));
      plan.for_sources(line, [&](int64_t source, float) {
        const Bits* from = static_cast<const Bits*>(r.from) + source * plan.from_line;
        for (int64_t x = 0; x < r.output_size[0]; ++x) {
          Bits* sum = out + plan.tables[0].reads[x].first * r.inner;
          for (int64_t c = 0; c < r.inner; ++c) sum[c] += from[x * r.inner + c];
        }
      });
    }
  });
}

}  // namespace

void resize(const Resizing& r, Runtime& runtime) {
  if (r.taps == 1 && !r.adjoint) {
    with_bits(r.dtype, [&]<class Bits>(Bits) { resize_nearest<Bits>(r, runtime); });
  } else if (is_floating(r.dtype)) {
    with_float(r.dtype, [&]<class S>(S) { resize_blended<S>(r, runtime); });
  } else {
    with_bits(r.dtype, [&]<class Bits>(Bits) { sum_integers<Bits>(r, runtime); });
  }
}

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
