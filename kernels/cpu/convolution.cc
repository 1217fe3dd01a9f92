// A position's patch is all that its window reads. The patches of a few positions at a time are
// copied side by side, where they stay in cache, and are then the rows of a product.

#include "kernels/cpu/convolution.h"

#include <cstring>

#include "kernels/cpu/phase_rows.h"
#include "kernels/cpu/window_kernels.h"
#include "kernels/cpu/winograd.h"

namespace meshc::kernels::cpu {
namespace {

void copy_elements(ConstElements from, Elements to, int64_t count) {
  std::memcpy(to.data, from.data, count * bytes_of(to.precision));
}

void clear_elements(Elements to, int64_t count) {
  if (count > 0) std::memset(to.data, 0, count * bytes_of(to.precision));
}

/// The patches of a phase, as [rows][groups][taps][read].
class Patches {
 public:
  /// Leaves `room` with as much as `result_floats` take for each row of a chunk.
  Patches(const Convolution& shape, const Phase& phase, const void* from, std::span<float> room,
          int64_t result_floats)
      : depth(phase.taps() * shape.read),
        width(shape.groups * depth),
        chunk(even_chunk(phase.rows(), std::ssize(room) / (width + result_floats))),
        rest(room.data() + (chunk * width)),
        shape_(shape),
        phase_(phase),
        from_{from, shape.operands},
        room_{room.data(), shape.operands} {}

  const void* copy(int64_t first, int64_t count) const {
    if (are_in_place()) return (from_ + (first * width)).data;
    for_each_row(phase_, first, count, width / 4, [&](int64_t i, const PhaseRow& row) {
      shape_.groups == 1 && phase_.width.dilation == 1 ? copy_lines(row, room_ + (i * width))
                                                       : copy_taps(row, room_ + (i * width));
    });
    return room_.data;
  }

  /// Of one group's patch, and of all groups'.
  int64_t depth, width;
  int64_t chunk;
  float* rest;

 private:
  bool are_in_place() const {
    const auto is_plain = [](const PhaseAxis& axis) {
      return axis.origin == 0 && axis.stride == 1 && axis.written.count == axis.size;
    };
    return phase_.taps() == 1 && is_plain(phase_.depth) && is_plain(phase_.height) &&
           is_plain(phase_.width);
  }

  void copy_taps(const PhaseRow& row, Elements to) const {
    phase_.for_each_tap([&](const WindowIndex& tap) {
      const int64_t position = phase_.read(row, tap);
      for (int64_t group = 0; group < shape_.groups; ++group) {
        const Elements own = to + (group * depth);
        position < 0 ? clear_elements(own, shape_.read)
                     : copy_elements(from_ + (((position * shape_.groups) + group) * shape_.read),
                                     own, shape_.read);
      }
      to = to + shape_.read;
    });
  }

  /// Neighbouring taps read neighbouring memory, which matters where channels are few.
  void copy_lines(const PhaseRow& row, Elements to) const {
    const int64_t taps = phase_.width.taps.count, left = phase_.width.read(row.at.width, 0);
    const int64_t begin = std::clamp<int64_t>(-left, 0, taps),
                  end = std::clamp(phase_.width.size - left, begin, taps), read = shape_.read;
    for (int64_t z = 0; z < phase_.depth.taps.count; ++z) {
      for (int64_t y = 0; y < phase_.height.taps.count; ++y, to = to + (taps * read)) {
        const int64_t position = begin < end ? phase_.read(row, {z, y, begin}) : -1;
        if (position < 0) {
          clear_elements(to, taps * read);
          continue;
        }
        clear_elements(to, begin * read);
        copy_elements(from_ + (position * read), to + (begin * read), (end - begin) * read);
        clear_elements(to + (end * read), (taps - end) * read);
      }
    }
  }

  const Convolution& shape_;
  const Phase& phase_;
  ConstElements from_;
  Elements room_;
};

/// The taps of a transposed phase, in its order.
void pick_taps(const Convolution& shape, const Phase& phase, ConstElements filter, Elements to) {
  const int64_t line = shape.groups * shape.written;
  parallel_for(shape.read, phase.taps() * line / 4, [&](int64_t begin, int64_t end) {
    int64_t picked = 0;
    phase.for_each_tap([&](const WindowIndex& tap) {
      copy_elements(filter + (((phase.number_of(tap) * shape.read) + begin) * line),
                    to + (((picked++ * shape.read) + begin) * line), (end - begin) * line);
    });
  });
}

void convolve_patches(BlockedProducts& products, const Convolution& shape, const Phase& phase,
                      const void* from, const void* filter, Elements to, std::span<float> room) {
  const int64_t line = shape.groups * shape.written;
  if (shape.transposed) {
    pick_taps(shape, phase, {filter, shape.operands}, {room.data(), shape.operands});
    filter = room.data();
    room = room.subspan(phase.taps() * shape.read * line);
  }
  const Patches patches(shape, phase, from, room, line);
  const Elements results{patches.rest, shape.result};
  for (int64_t first = 0; first < phase.rows(); first += patches.chunk) {
    const int64_t count = std::min(patches.chunk, phase.rows() - first);
    products.multiply({.batch = shape.groups,
                       .m = count,
                       .n = shape.written,
                       .k = patches.depth,
                       .a = {patches.depth, patches.width, 1},
                       .b = {shape.written, line, 1},
                       .c = {shape.written, line, 1},
                       .operands = shape.operands,
                       .result = shape.result},
                      patches.copy(first, count), filter,
                      (phase.writes_all() ? to + (first * line) : results).data, nullptr);
    if (phase.writes_all()) continue;
    for_each_row(phase, first, count, line / 4, [&](int64_t i, const PhaseRow& row) {
      copy_elements(results + (i * line), to + (phase.written(row) * line), line);
    });
  }
}

bool is_depthwise(const Convolution& shape) { return shape.read == 1 && shape.written == 1; }

}  // namespace

WindowKernels window_kernels_for(InstructionSet instructions) {
  return with_instruction_set(instructions, Precision::f32,
                              [](auto set) { return window_kernels<set()>(); });
}

void convolution(BlockedProducts& products, const Convolution& shape, const void* from,
                 const void* filter, void* to, float* workspace) {
  const WindowKernels kernels = window_kernels_for(products.instructions());
  const std::span room(workspace, shape.workspace_floats);
  const Elements result{to, shape.result};
  const int64_t line = shape.groups * shape.written;
  for_each_phase(shape.windows, shape.transposed, [&](const Phase& phase) {
    if (phase.taps() == 0) {
      for_each_row(phase, 0, phase.rows(), line / 4, [&](int64_t, const PhaseRow& row) {
        clear_elements(result + (phase.written(row) * line), line);
      });
    } else if (is_depthwise(shape)) {
      kernels.depthwise(phase, shape.groups, {from, shape.operands}, filter, result);
    } else if (suits_winograd(shape, phase)) {
      Winograd(products, shape, phase, room)
          .convolve(static_cast<const float*>(from), static_cast<const float*>(filter),
                    result.as<float>());
    } else {
      convolve_patches(products, shape, phase, from, filter, result, room);
    }
  });
}

void filter_gradient(BlockedProducts& products, const Convolution& shape, const void* input,
                     const void* output, float* filter, float* workspace) {
  const Phase phase = forward_phase(shape.windows);
  const std::span room(workspace, shape.workspace_floats);
  if (is_depthwise(shape)) {
    return window_kernels_for(products.instructions())
        .depthwise_gradient(phase, shape.groups, {input, shape.operands}, output, filter, room);
  }
  if (suits_winograd(shape, phase)) {
    return Winograd(products, shape, phase, room)
        .correlate(static_cast<const float*>(input), static_cast<const float*>(output), filter);
  }
  const int64_t line = shape.groups * shape.written;
  const Patches patches(shape, phase, input, room, 0);
  for (int64_t first = 0; first < phase.rows(); first += patches.chunk) {
    const int64_t count = std::min(patches.chunk, phase.rows() - first);
    products.multiply({.batch = shape.groups,
                       .m = patches.depth,
                       .n = shape.written,
                       .k = count,
                       .a = {patches.depth, 1, patches.width},
                       .b = {shape.written, line, 1},
                       .c = {shape.written, line, 1},
                       .operands = shape.operands,
                       .result = Precision::f32,
                       .adds = first > 0},
                      patches.copy(first, count),
                      (ConstElements{output, shape.operands} + (first * line)).data, filter,
                      nullptr);
  }
}

}  // namespace meshc::kernels::cpu
