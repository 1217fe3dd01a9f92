#include "runtime/engine/weights/initialize.h"

#include <algorithm>
#include <string>
#include <vector>

#include "runtime/base/error.h"
#include "runtime/base/tensors/random.h"
#include "runtime/base/tensors/stored.h"
#include "runtime/engine/device/slice_copier.h"

namespace meshc::runtime {
namespace {

/// Fills a slice in host memory where it lies, a huge page at a time, on all the device's threads.
template <class Fill>
void fill_in_place(Device& device, int64_t offset, const Slice& slice, const Fill& fill) {
  constexpr int64_t kTaskElements = 1 << 19;
  auto* const values = static_cast<float*>(device.address(offset));
  const auto fill_tasks = [&](int64_t begin, int64_t end) {
    slice.for_each_run(begin * kTaskElements, std::min(end * kTaskElements, slice.elements()),
                       [&](const Run& run) { fill(run, values + run.local); });
  };
  const auto run = [](const void* context, int64_t begin, int64_t end) {
    for (; begin < end; ++begin) (*static_cast<decltype(&fill_tasks)>(context))(begin, begin + 1);
  };
  device.share_out((slice.elements() + kTaskElements - 1) / kTaskElements, run, &fill_tasks);
}

bool is_zero(const Initializer& initializer) {
  return initializer.kind == Initializer::Kind::constant && initializer.a == 0;
}

}  // namespace

FirstValues::FirstValues(const Variable& variable, const GivenWeights* given, uint64_t seed)
    : initializer_(variable.initializer),
      given_(given),
      tensor_elements_(whole_elements(std::span(variable.shape).subspan(variable.item_rank()))),
      stream_(stream_for(seed, Purpose::initial_values, variable.name)) {
  for (const std::string& name : stored_names(variable))
    tensors_.push_back(given != nullptr && variable.is_weight() ? given->find(name) : nullptr);
  if (initializer_.kind == Initializer::Kind::file && std::ranges::count(tensors_, nullptr) > 0)
    throw Error("'" + variable.name + "' has no initial value; give --init weights that hold it");
}

void FirstValues::read(const Run& run, float* out) const {
  if (const StoredTensor* tensor = tensors_[run.item]) {
    given_->read(*tensor, run.first, run.count, out);
  } else {
    draw(initializer_, stream_, run.item * tensor_elements_ + run.first, run.count, out);
  }
}

void initialize_variables(const Program& program, const GivenWeights* given, uint64_t seed,
                          int rank, Device& device, World& world) {
  SliceCopier copier(device);
  for (const Variable& variable : program.variables) {
    if (variable.kind == Variable::Kind::cache) continue;
    const FirstValues first(variable, given, seed);
    const auto fill = [&](const Run& run, void* values) {
      first.read(run, static_cast<float*>(values));
      world.report_progress();
    };
    const Slice slice = slice_of(variable, program.mesh, rank);
    // Reading a file may throw, so it stays on this thread.
    if (!device.is_host() || variable.type != Type::f32 ||
        (given != nullptr && variable.is_weight())) {
      copier.upload(variable.offset, slice, fill, variable.type);
    } else if (!is_zero(variable.initializer)) {
      fill_in_place(device, variable.offset, slice, fill);
    }
  }
}

}  // namespace meshc::runtime
