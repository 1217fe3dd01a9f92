#include "runtime/engine/weights/variable_writer.h"

#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "runtime/base/checksums.h"
#include "runtime/base/tensors/values.h"
#include "runtime/engine/device/slice_copier.h"
#include "runtime/engine/weights/config.h"

namespace meshc::runtime {
namespace {

/// Hosts that write small pieces side by side fight over a network file system's locks.
constexpr int64_t kLeastPieceElements = 1 << 18;

std::map<std::string, std::vector<int64_t>> stored_shapes(const Program& program,
                                                          Contents contents) {
  std::map<std::string, std::vector<int64_t>> shapes;
  for (const Variable& variable : program.variables) {
    if (!holds(contents, variable)) continue;
    for (int64_t item = 0; const std::string& name : stored_names(variable)) {
      if (holds(contents, variable, item++)) shapes[name] = variable.stored_shape;
    }
  }
  return shapes;
}

/// Cuts slices into pieces, and deals them in turn to the devices that hold the same slice.
class Dealer {
 public:
  /// This device's piece, which may be empty. All devices show their dealers the same variables.
  Range deal(const Slice& slice) {
    const int64_t elements = slice.elements(), replicas = slice.replicas();
    const int64_t pieces = std::clamp<int64_t>(elements / kLeastPieceElements, 1, replicas);
    int64_t& dealt = dealt_[replicas];
    const int64_t piece = (slice.replica() + replicas - dealt % replicas) % replicas;
    dealt += pieces;
    return piece < pieces ? Range{0, elements}.part(piece, pieces) : Range{};
  }

 private:
  std::map<int64_t, int64_t> dealt_;  ///< By the number of replicas.
};

/// As `SliceCopier::download` does, for a gradient of which the device has only some rows.
template <class Visit>
void download_sparse_gradient(const Variable& table, const Slice& slice, Range part, Device& device,
                              const Visit& take) {
  std::vector<int32_t> ids(table.gradient_rows);
  device.read(table.gradient_ids_offset, ids.data(), std::ssize(ids) * int64_t{sizeof(int32_t)});
  std::map<int64_t, int64_t> places;
  for (int64_t place = 0; place < std::ssize(ids); ++place) places[ids[place]] = place;
  const int64_t width = slice.elements() / table.shape[0].local_size;
  const int64_t whole_width = whole_elements(std::span(table.shape).subspan(1));
  std::vector<float> values;
  for (int64_t begin = part.begin; begin < part.end; begin += kLeastPieceElements) {
    slice.for_each_run(begin, std::min(begin + kLeastPieceElements, part.end), [&](const Run& run) {
      values.assign(run.count, 0);
      for (int64_t done = 0, count = 0; done < run.count; done += count) {
        const int64_t column = (run.local + done) % width;
        count = std::min(width - column, run.count - done);
        const auto found = places.find((run.first + done) / whole_width);
        if (found == places.end()) continue;
        constexpr int64_t kBytes = sizeof(float);
        device.read(table.gradient_offset + (found->second * width + column) * kBytes,
                    &values[done], count * kBytes);
      }
      take(run, values.data());
    });
  }
}

}  // namespace

VariableWriter::VariableWriter(const Program& program, Contents contents)
    : program_(&program),
      contents_(contents),
      layout_(stored_shapes(program, contents), {},
              contents == Contents::parameters ? setting_facts(program) : Facts()) {}

uint64_t VariableWriter::write_share(const AtomicFile& file, int rank, Device& device,
                                     World& world) const {
  SliceCopier copier(device);
  Dealer dealer;
  uint64_t sum = 0;

  for (const Variable& variable : program_->variables) {
    if (!holds(contents_, variable)) continue;
    const Slice slice = slice_of(variable, program_->mesh, rank);
    const std::vector<std::string> names = stored_names(variable);
    const auto write = [&](const Run& run, const void* values) {
      if (!holds(contents_, variable, run.item)) return;
      const std::string& name = names[run.item];
      // No step has yet looked at the result of the last update.
      if (find_non_finite(static_cast<const float*>(values), run.count) < run.count) {
        throw Error("training diverged: '" + name +
                    "' is not finite, so it was not saved; try a lower --lr");
      }
      const std::string_view bytes(static_cast<const char*>(values), run.count * sizeof(float));
      file.write_at(layout_.position(name) + run.first * sizeof(float), bytes);
      sum += checksum_of_elements(name, run.first, run.count, values);
      world.report_progress();
    };
    const bool is_gradient = contents_ == Contents::gradients;
    if (is_gradient && variable.gradient_rows > 0) {
      download_sparse_gradient(variable, slice, dealer.deal(slice), device, write);
      continue;
    }
    copier.download(is_gradient ? variable.gradient_offset : variable.offset, slice,
                    dealer.deal(slice), write);
  }
  return sum;
}

}  // namespace meshc::runtime
