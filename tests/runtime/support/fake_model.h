// A program and a target written by hand, on which `train` runs without the compiler.
#pragma once

#include <gmock/gmock.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "runtime/base/mesh.h"
#include "runtime/collectives/shared_memory.h"
#include "runtime/engine/device/device.h"

namespace meshc::runtime::test {

struct Layout {
  Mesh mesh;
  std::map<std::string, Axes> rules;
};

/// Splits `batch`, `length`, `layers`, `rows` and `columns` in several ways, some with padding.
std::vector<Layout> various_layouts();

struct Outcome {
  int status;
  std::string out, err;
};
std::ostream& operator<<(std::ostream& stream, const Outcome& outcome);

/// That status, and a last line of standard error that is the only error and has all these parts.
testing::Matcher<Outcome> fails_with(int status, const std::vector<std::string>& parts);
testing::Matcher<Outcome> succeeds();

/// Calls `train` or `predict` as an executable's `main` does.
Outcome run_client(int (*client)(const Program&, Target&, int, char**), const Program& program,
                   Target& target, std::vector<std::string> flags);

using Arena = std::vector<std::byte>;

template <class T>
T* at(Arena& arena, int64_t offset) {
  return reinterpret_cast<T*>(arena.data() + offset);
}

/// A step reports the loss 1 / step and the norm 2, and takes each parameter for its own gradient
/// in a step of SGD. Arenas start full of NaNs.
class FakeModel : private Target {
 public:
  using Sizes = std::vector<std::pair<std::string, int64_t>>;

  explicit FakeModel(Layout layout = {});

  Input& add_floats(const std::string& name, const Sizes& sizes, int example_rank = 1);
  Input& add_ids(const std::string& name, const Sizes& sizes, int64_t vocab);
  /// `ids`, and `labels` that repeat them.
  void add_tokens(int64_t batch, int64_t length, int64_t vocab);
  /// It is stacked if the first dimension is `layers`.
  Variable& add_parameter(const std::string& name, const Sizes& sizes, Initializer initializer);

  /// State of the optimizer, which a step changes as it does a parameter.
  Variable& add_state(const std::string& name, const Sizes& sizes, Initializer initializer);

  Outcome train(std::vector<std::string> flags);
  /// As under a launcher, but with a thread for each process. Rank r also gets `own_flags[r]`.
  Outcome train_apart(const std::vector<std::string>& flags,
                      const std::map<int, std::vector<std::string>>& own_flags = {});

  /// Whole tensors as the last run's nth step found them. Fails the test if replicas differ or
  /// padding is not zero.
  std::vector<float> floats_seen(int input, int step);
  std::vector<int32_t> ids_seen(int input, int step);
  std::vector<float> variable_seen(int variable, int step);
  StepScalars scalars_seen(int rank, int step);
  int steps_taken() const { return seen_.empty() ? 0 : static_cast<int>(seen_[0].size()); }

  std::vector<Input>& inputs() { return program.functions[0].inputs; }
  int64_t loss_offset() const { return program.functions[0].outputs[0].offset; }
  int64_t grad_norm_offset() const { return program.functions[0].outputs[1].offset; }

  Program program;
  bool keeps_arenas = true;
  std::function<void(int threads)> on_prepare;
  RunSettings prepared_with;
  std::vector<int64_t> bytes_read;  ///< By rank, in the last run.
  std::function<std::vector<Interval>(int rank, int step)> intervals_of;
  std::function<void(int rank)> on_open;
  std::function<void(Arena&, int64_t offset)> on_read;
  /// Runs at the end of each step.
  std::function<void(int rank, int step, Arena&, Collectives&)> on_step;

 private:
  class FakeDevice;

  void prepare(const Program& prepared, const RunSettings& settings) override;
  std::unique_ptr<Device> open(int rank) override;
  void abort() override { exchange_->abort(); }

  Shape lay_out(const Sizes& sizes) const;
  int64_t allocate(const Shape& shape);
  template <class T>
  std::vector<T> assemble(const Shape& shape, int64_t offset, int step);

  std::map<std::string, Axes> rules_;
  std::unique_ptr<SharedMemory> exchange_;
  std::vector<std::vector<Arena>> seen_;  ///< By rank, then step.
};

}  // namespace meshc::runtime::test
