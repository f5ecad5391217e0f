// Runs one call of a back end without torch. driver.py describes the call on standard
// input, and reads the tensors' memory back from standard output. The paths that the call took,
// with their counts, go to standard error.
#include <algorithm>
#include <barrier>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <iostream>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "core/layout.h"
#include "core/paths.h"

#ifdef GRIDWARP_DRIVES_CUDA
#include "cuda/backend.h"
#else
#include "cpu/backend.h"
#endif
#ifdef GRIDWARP_DRIVES_PTX
#include "mock_gpu/runtime/controls.h"
#endif

namespace {

using namespace gridwarp;

std::map<std::string, int64_t> path_counts;

template <class T = int64_t>
T next() {
  std::conditional_t<std::is_floating_point_v<T>, double, int64_t> value{};
  if (!std::cin.read(reinterpret_cast<char*>(&value), sizeof(value))) abort();
  return static_cast<T>(value);
}

template <class T>
void read_array(T (&values)[kMaxRank]) {
  for (T& value : values) value = next<T>();
}

template <class Row, size_t N>
Row next_row(const Row (&table)[N]) {
  std::string name;
  std::getline(std::cin, name, '\0');
  for (const Row& row : table) {
    if (row.name == name) return row;
  }
  abort();
}

void show_to_kernels([[maybe_unused]] char* memory, [[maybe_unused]] int64_t bytes) {
#ifdef GRIDWARP_DRIVES_PTX
  mock_gpu::share_memory({memory, memory + bytes});
#endif
}

// Every block has exactly the size asked for, so that a step past it is seen.
class Harness final : public Runtime {
 public:
  ~Harness() {
    for (void* block : blocks_) free(block);
  }

  void* scratch(int64_t bytes) override {
    // All ones is NaN, so that nothing can count on fresh memory being zero.
    char* memory = allocate(bytes);
    memset(memory, 0xff, bytes);
    show_to_kernels(memory, bytes);
    return memory;
  }

  void run(int workers, Worker worker, void* state) override {
    // Without it, the first thread could take every task before the second has started.
    std::barrier start(workers);
    std::vector<std::jthread> threads(workers);
    for (int i = 0; i < workers; ++i) {
      threads[i] = std::jthread([&, i] {
        start.arrive_and_wait();
        worker(i, i + 1, state);
      });
    }
  }

  // A gap between the two halves makes a huge tensor out of little data.
  void* read_memory(bool is_on_device = true) {
    const int64_t bytes = next();
    if (bytes == 0) return nullptr;
    const int64_t misalignment = next();
    const int64_t gap = next();
    char* memory = allocate(misalignment + bytes + gap) + misalignment;
    read_into(memory, bytes / 2);
    read_into(memory + bytes / 2 + gap, bytes - bytes / 2);
    if (is_on_device) show_to_kernels(memory, bytes + gap);
    return memory;
  }

  template <class T>
  T* read_elements() {
    return static_cast<T*>(read_memory());
  }

  View read_view() { return {read_memory(), next<DType>(), next(), next(), next()}; }

  Image read_image() {
    return {read_memory(), next<DType>(), next(), next(), {next(), next(), next()}};
  }

  Coordinates read_coordinates() {
    const Convention convention{next<Source>(), next<bool>(), next<bool>(), next<bool>()};
    return {convention, read_view(), next<int>(), next(), next(), {next(), next(), next()}};
  }

  Sampling read_sampling() {
    Sampling s{};
    s.coords = read_coordinates();
    s.filter = next_row(kFilters);
    s.batch = next();
    s.channels = next();
    s.image_batch = next();
    read_array(s.size);
    for (Padding& padding : s.padding) padding = next_row(kPaddings);
    read_array(s.order);
    s.non_finite_fill = next<bool>();
    s.rounds_up = next<bool>();
    s.extent = next<Extent>();
    s.votes = next<bool>();
    s.as_scipy = next<bool>();
    s.antialias = next<bool>();
    s.matrix_entry = next<int>();
    s.converts_taps = next<bool>();
    s.swaps_bytes = next<bool>();
    read_array(s.margin);
    s.cubic_a = next<double>();
    s.fill = static_cast<const double*>(read_memory(false));
    s.fill_stride = next();
    for (const void*& axis : s.coords.lattice) axis = read_memory();
    s.fills_twice = next<bool>();
    return s;
  }

  Resizing read_resizing() {
    const ResizeMethod options{next_row(kFilters), next<CoordinateMode>(), next<NearestMode>(),
                               next<bool>(),       next<bool>(),           next<bool>()};
    return {options,
            read_memory(),
            read_memory(),
            next<DType>(),
            next<int>(),
            next(),
            next(),
            {next(), next(), next()},
            {next(), next(), next()},
            next<double>(),
            {next<double>(), next<double>(), next<double>()},
            false};
  }

  LinePass read_line_pass() {
    LinePass pass{};
    pass.axis = read_sampling();
    for (bool* flag : {&pass.prefilters, &pass.resamples, &pass.adjoint, &pass.in_double,
                       &pass.float_positions}) {
      *flag = next<bool>();
    }
    pass.map = {next<double>(), next<double>(), next<double>()};
    pass.output_length = next();
    pass.first_output = next();
    pass.skips_unread = next<bool>();
    pass.kernel = read_elements<double>();
    pass.kernel_width = next();
    pass.kernel_parity = next<int>();
    if (pass.kernel != nullptr) pass.axis.carry = 0;
    pass.axes = next<int>();
    std::generate_n(pass.count, pass.axes, next<>);
    for (Lines* lines : {&pass.from, &pass.to}) {
      *lines = {read_memory(), next<DType>(), next(), {}};
      std::generate_n(lines->stride, pass.axes, next<>);
    }
    return pass;
  }

  HeadView read_heads() { return {read_memory(), next<DType>(), next(), next(), next(), next()}; }

  Attention read_attention() {
    return {next<int>(),
            next(),
            next(),
            next(),
            next(),
            next(),
            next(),
            next(),
            static_cast<const Level*>(read_memory(false)),
            read_heads(),
            read_heads(),
            read_heads(),
            next(),
            {read_elements<int64_t>(), read_elements<int64_t>(), read_elements<bool>()}};
  }

  void write_tensors() const {
    for (const auto& tensor : tensors_) std::cout << tensor;
  }

 private:
  char* allocate(int64_t bytes) {
    void* block = nullptr;
    if (posix_memalign(&block, 64, bytes) != 0) abort();
    blocks_.push_back(block);
    return static_cast<char*>(block);
  }

  void read_into(char* memory, int64_t bytes) {
    std::cin.read(memory, bytes);
    tensors_.emplace_back(memory, bytes);
  }

  std::vector<void*> blocks_;
  std::vector<std::string_view> tensors_;
};

// A tensor cannot have negative strides, so it is read first, and then which axes run backwards.
Image with_flips(const Sampling& s, Image image) {
  for (int a = 0; a < kMaxRank; ++a) {
    if (!next<bool>()) continue;
    image.data = static_cast<char*>(image.data) +
                 (s.size[a] - 1) * image.stride[a] * element_bytes(image.dtype);
    image.stride[a] = -image.stride[a];
  }
  return image;
}

}  // namespace

#ifdef GRIDWARP_COUNT_PATHS
void gridwarp::count_path(const char* name) {
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  ++path_counts[name];
}
#endif

// Arguments: operator, variant, chunks, processors, deterministic, seed.
int main(int, char** argv) {
  const std::string op = argv[1];
  Harness harness;
  harness.processors = std::stoi(argv[4]);
  harness.deterministic = std::stoi(argv[5]) != 0;
#ifdef GRIDWARP_DRIVES_PTX
  mock_gpu::seed(std::stoi(argv[6]));
#endif
#ifdef GRIDWARP_DRIVES_CUDA
  cuda::force_variant(argv[2], std::stoi(argv[3]));
  const Backend& backend = cuda::backend();
#else
  set_instruction_set(argv[2]);
  const Backend& backend = cpu_backend();
#endif

  if (op == "resize") {
    backend.resize(harness.read_resizing(), harness);
  } else if (op == "resize_argmax") {
    const Resizing r = harness.read_resizing();
    const Image input = harness.read_image();
    backend.resize_argmax(r, input, next(), harness);
  } else if (op == "resize_bytes") {
    const Resizing r = harness.read_resizing();
    const Image input = harness.read_image();
    const Image output = harness.read_image();
    backend.resize_bytes(r, input, output, next(), harness);
  } else if (op == "line_pass") {
    backend.line_pass(harness.read_line_pass(), harness);
  } else if (op == "attend") {
    const Attention a = harness.read_attention();
    backend.attend(a, harness.read_heads(), harness);
  } else if (op == "attend_backward") {
    const Attention a = harness.read_attention();
    backend.attend_backward(
        a, {harness.read_heads(), harness.read_heads(), harness.read_heads(), harness.read_heads()},
        harness);
  } else if (op == "affine_grid") {
    const Coordinates c = harness.read_coordinates();
    backend.affine_grid(c, harness.read_view(), harness);
  } else if (op == "affine_grid_adjoint") {
    const Coordinates c = harness.read_coordinates();
    backend.affine_grid_adjoint(c, harness.read_view(), c.view, harness);
  } else if (op == "sample") {
    const Sampling s = harness.read_sampling();
    const Image input = with_flips(s, harness.read_image());
    backend.sample(s, input, harness.read_view(), harness);
  } else {
    const Sampling s = harness.read_sampling();
    backend.backward(
        s, {harness.read_view(), harness.read_image(), harness.read_image(), harness.read_view()},
        harness);
  }
  harness.write_tensors();
#ifdef GRIDWARP_DRIVES_PTX
  path_counts = mock_gpu::launch_counts();
#endif
  for (const auto& [name, count] : path_counts) std::cerr << count << ' ' << name << '\n';
}
