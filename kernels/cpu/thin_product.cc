#include "kernels/cpu/thin_product.h"

#include <algorithm>

#include "kernels/cpu/parallel.h"

namespace meshc::kernels::cpu {
namespace {

/// A batch of smaller matrices is better shared out by its entries.
constexpr int64_t kLargeMatrix = 1 << 16;
/// A shorter sum takes less time than adding up a vector's lanes.
constexpr int64_t kLeastDepth = 32;
constexpr int64_t kTasksPerThread = 4, kDepthParts = 8, kMostSummedRows = 20;

/// Where b's rows are contiguous, tasks of some rows each read longer runs of memory than tasks of
/// some columns. That repays their partial sums only while a has few rows.
int64_t depth_of_part(const Product& shape, int64_t spare_floats) {
  const bool divides = shape.b.row != 1 && shape.m <= kPassRows &&
                       shape.n * shape.k >= kLargeMatrix &&
                       kDepthParts * shape.m * round_up(shape.n, kLineFloats) <= spare_floats;
  return divides ? round_up(parts_of(shape.k, kDepthParts), kLineFloats) : shape.k;
}

}  // namespace

bool multiply_if_thin(InstructionSet instructions, const Product& shape, const void* a,
                      const void* b, const Destination& c, std::span<float> scratch) {
  const ThinKernels kernels = with_instruction_set(instructions, shape.operands,
                                                   [](auto set) { return thin_kernels<set()>(); });
  const int64_t a_stride = round_up(shape.k, kLineFloats), a_floats = shape.m * a_stride;
  // Sums along b's rows are loaded and stored more often, so packing overtakes them sooner.
  const int64_t most_rows =
      std::min(kernels.most_rows, shape.b.row == 1 ? kMostThinRows : kMostSummedRows);
  if (shape.m > most_rows || shape.k < kLeastDepth || a_floats > std::ssize(scratch) ||
      (shape.batch > 1 && shape.n * shape.k < kLargeMatrix)) {
    return false;
  }
  const int64_t depth = depth_of_part(shape, std::ssize(scratch) - a_floats);
  const int64_t parts = parts_of(shape.k, depth), stride = round_up(shape.n, kLineFloats);
  const int64_t wanted =
      shape.b.row == 1 ? thread_count() * kTasksPerThread : parts_of(thread_count(), parts);
  const int64_t width = round_up(parts_of(shape.n, wanted), kernels.columns);
  const int64_t across = parts_of(shape.n, width);
  float* const sums = scratch.data() + a_floats;
  for (int64_t entry = 0; entry < shape.batch; ++entry) {
    kernels.widen_rows({ConstElements{a, shape.operands} + entry * shape.a.batch, shape.m, shape.k,
                        shape.a.row, shape.a.column},
                       scratch.data());
    const Destination to = parts > 1 ? Destination{{{sums}, stride}} : c.from(0, 0, entry);
    const auto run = [&](int64_t part, int64_t column) {
      const int64_t k = part * depth;
      const int64_t first = entry * shape.b.batch + k * shape.b.row + column * shape.b.column;
      const Factor own{ConstElements{b, shape.operands} + first, std::min(width, shape.n - column),
                       std::min(depth, shape.k - k), shape.b.column, shape.b.row};
      kernels.multiply(
          {scratch.data() + k, shape.m, a_stride, own, to.from(part * shape.m, column)});
    };
    parallel_for(parts * across, width * depth / 2, [&](int64_t begin, int64_t end) {
      for (int64_t task = begin; task < end; ++task) run(task / across, task % across * width);
    });
    if (parts > 1) kernels.add_parts(sums, parts, shape.m, shape.n, c.from(0, 0, entry));
  }
  return true;
}

}  // namespace meshc::kernels::cpu
