#include "tests/runtime/support/fake_model.h"

#include <algorithm>
#include <cstring>
#include <optional>

#include "runtime/base/messages.h"
#include "runtime/client/main.h"
#include "runtime/training/job.h"
#include "runtime/training/stop_signal.h"
#include "runtime/training/train.h"
#include "tests/runtime/support/thread_world.h"

namespace meshc::runtime::test {
namespace {

int64_t product(const Shape& shape, int64_t Dimension::* size) {
  int64_t elements = 1;
  for (const Dimension& dimension : shape) elements *= dimension.*size;
  return elements;
}

/// Nothing for padding.
std::optional<int64_t> whole_index(const Shape& shape, const Mesh& mesh, int rank, int64_t local) {
  int64_t whole = 0;
  int64_t stride = product(shape, &Dimension::local_size);
  for (const Dimension& dimension : shape) {
    stride /= dimension.local_size;
    const int64_t index = group_index(mesh, dimension.axes, rank) * dimension.local_size +
                          local / stride % dimension.local_size;
    if (index >= dimension.size) return std::nullopt;
    whole = whole * dimension.size + index;
  }
  return whole;
}

std::vector<char*> argv_of(std::vector<std::string>& flags) {
  flags.insert(flags.begin(), "train");
  std::vector<char*> argv(flags.size());
  std::ranges::transform(flags, argv.begin(), [](std::string& flag) { return flag.data(); });
  return argv;
}

}  // namespace

std::vector<Layout> various_layouts() {
  const Mesh grid{{"x", 2}, {"y", 3}};
  return {{},
          {{{"x", 4}}, {{"batch", {0}}, {"rows", {0}}}},
          {grid, {{"batch", {0}}, {"length", {1}}, {"layers", {0}}, {"columns", {1}}}},
          {grid, {{"length", {1, 0}}, {"rows", {1, 0}}}},
          {grid, {{"batch", {1}}, {"rows", {1}}, {"columns", {0}}}}};
}

std::ostream& operator<<(std::ostream& stream, const Outcome& outcome) {
  return stream << "status " << outcome.status << ", " << outcome.err;
}

testing::Matcher<Outcome> fails_with(int status, const std::vector<std::string>& parts) {
  std::vector<testing::Matcher<std::string>> error{
      testing::MatchesRegex("((note:|step) [^\n]*\n)*error: [^\n]*\n")};
  for (const std::string& part : parts) error.emplace_back(testing::HasSubstr(part));
  return testing::AllOf(testing::Field(&Outcome::status, status),
                        testing::Field(&Outcome::err, testing::AllOfArray(error)));
}

testing::Matcher<Outcome> succeeds() { return testing::Field(&Outcome::status, 0); }

Outcome run_client(int (*client)(const Program&, Target&, int, char**), const Program& program,
                   Target& target, std::vector<std::string> flags) {
  std::vector<char*> argv = argv_of(flags);
  testing::internal::CaptureStdout();
  testing::internal::CaptureStderr();
  const int status = client(program, target, static_cast<int>(argv.size()), argv.data());
  return {status, testing::internal::GetCapturedStdout(), testing::internal::GetCapturedStderr()};
}

class FakeModel::FakeDevice final : public Device {
 public:
  FakeDevice(FakeModel& model, int rank)
      : model_(model),
        rank_(rank),
        arena_(model.program.arena_bytes, std::byte{0xff}),
        collectives_(model.exchange_->connect(rank)) {}

  void write(int64_t offset, const void* from, int64_t bytes) override {
    ASSERT_LE(offset + bytes, allocated_bytes());
    std::memcpy(arena_.data() + offset, from, bytes);
  }

  void read(int64_t offset, void* to, int64_t bytes) override {
    ASSERT_LE(offset + bytes, allocated_bytes());
    if (model_.on_read) model_.on_read(arena_, offset);
    model_.bytes_read[rank_] += bytes;
    std::memcpy(to, arena_.data() + offset, bytes);
  }

  void call(int /*function*/, Collectives& collectives) override {
    if (model_.keeps_arenas) model_.seen_[rank_].push_back(arena_);
    const Program& program = model_.program;
    const StepScalars& scalars = *at<StepScalars>(arena_, 0);
    *at<float>(arena_, model_.loss_offset()) = 1 / scalars.step;
    *at<float>(arena_, model_.grad_norm_offset()) = 2;
    for (const Variable& variable : program.variables) {
      auto* values = at<float>(arena_, variable.offset);
      const int64_t count = product(variable.shape, &Dimension::local_size);
      std::copy_n(values, count, at<float>(arena_, variable.gradient_offset));
      for (int64_t i = 0; i < count; ++i) values[i] -= scalars.learning_rate * values[i];
    }
    if (model_.intervals_of)
      intervals_ = model_.intervals_of(rank_, static_cast<int>(scalars.step));
    if (model_.on_step) model_.on_step(rank_, static_cast<int>(scalars.step), arena_, collectives);
  }

  Collectives& collectives() override { return *collectives_; }
  int64_t allocated_bytes() const override { return std::ssize(arena_); }
  std::vector<Interval> take_intervals() override { return std::exchange(intervals_, {}); }

 private:
  FakeModel& model_;
  int rank_;
  Arena arena_;
  std::unique_ptr<Collectives> collectives_;
  std::vector<Interval> intervals_;
};

FakeModel::FakeModel(Layout layout)
    : program{.model = "fake", .mesh = std::move(layout.mesh), .arena_bytes = sizeof(StepScalars)},
      rules_(std::move(layout.rules)) {
  program.functions = {{.name = kStepFunction,
                        .outputs = {{.kind = Output::Kind::loss, .offset = allocate({})},
                                    {.kind = Output::Kind::grad_norm, .offset = allocate({})}}}};
}

Shape FakeModel::lay_out(const Sizes& sizes) const {
  Shape shape;
  for (const auto& [name, size] : sizes) {
    const Axes axes = rules_.contains(name) ? rules_.at(name) : Axes{};
    const int parts = group_size(program.mesh, axes);
    shape.push_back({name, size, (size + parts - 1) / parts, axes});
  }
  return shape;
}

int64_t FakeModel::allocate(const Shape& shape) {
  const int64_t bytes = 4 * product(shape, &Dimension::local_size);
  return std::exchange(program.arena_bytes, program.arena_bytes + bytes);
}

Input& FakeModel::add_floats(const std::string& name, const Sizes& sizes, int example_rank) {
  const Shape shape = lay_out(sizes);
  return inputs().emplace_back(Input{.name = name,
                                     .type = Type::f32,
                                     .shape = shape,
                                     .example_rank = example_rank,
                                     .offset = allocate(shape)});
}

Input& FakeModel::add_ids(const std::string& name, const Sizes& sizes, int64_t vocab) {
  Input& input = add_floats(name, sizes);
  input.type = Type::i32;
  input.indexed_name = "vocab";
  input.indexed_size = vocab;
  return input;
}

void FakeModel::add_tokens(int64_t batch, int64_t length, int64_t vocab) {
  add_ids("ids", {{"batch", batch}, {"length", length}}, vocab);
  Input& labels = add_ids("labels", {{"batch", batch}, {"length", length}}, vocab);
  labels.is_label = true;
  labels.repeats = "ids";
}

Variable& FakeModel::add_parameter(const std::string& name, const Sizes& sizes,
                                   Initializer initializer) {
  const Shape shape = lay_out(sizes);
  std::vector<int64_t> stored_shape;
  for (const auto& [dimension, size] : sizes) {
    if (dimension != "layers") stored_shape.push_back(size);
  }
  return program.variables.emplace_back(Variable{.name = name,
                                                 .shape = shape,
                                                 .stacked = stored_shape.size() < shape.size(),
                                                 .stored_shape = stored_shape,
                                                 .initializer = initializer,
                                                 .offset = allocate(shape),
                                                 .gradient_offset = allocate(shape)});
}

Variable& FakeModel::add_state(const std::string& name, const Sizes& sizes,
                               Initializer initializer) {
  Variable& state = add_parameter(name, sizes, initializer);
  state.kind = Variable::Kind::optimizer_state;
  return state;
}

Outcome FakeModel::train(std::vector<std::string> flags) {
  return run_client(runtime::train, program, *this, std::move(flags));
}

Outcome FakeModel::train_apart(const std::vector<std::string>& flags,
                               const std::map<int, std::vector<std::string>>& own_flags) {
  catch_stop_signals();
  note_handler = print_note;
  prepare(program, {});
  testing::internal::CaptureStdout();
  testing::internal::CaptureStderr();
  const int status = run_apart(device_count(program.mesh), [&](World& world) {
    std::vector<std::string> all = flags;
    if (const auto own = own_flags.find(world.process()); own != own_flags.end()) {
      all.insert(all.end(), own->second.begin(), own->second.end());
    }
    std::vector<char*> argv = argv_of(all);
    const auto options = parse_options(program, static_cast<int>(argv.size()), argv.data());
    return run_job(program, *this, *options, world);
  });
  return {status, testing::internal::GetCapturedStdout(), testing::internal::GetCapturedStderr()};
}

void FakeModel::prepare(const Program& prepared, const RunSettings& settings) {
  prepared_with = settings;
  seen_.assign(device_count(program.mesh), {});
  bytes_read.assign(seen_.size(), 0);
  if (on_prepare) on_prepare(settings.threads);
  exchange_ = std::make_unique<SharedMemory>(prepared, /*may_spin=*/false);
}

std::unique_ptr<Device> FakeModel::open(int rank) {
  if (on_open) on_open(rank);
  return std::make_unique<FakeDevice>(*this, rank);
}

template <class T>
std::vector<T> FakeModel::assemble(const Shape& shape, int64_t offset, int step) {
  std::vector<T> whole(product(shape, &Dimension::size));
  std::vector<bool> is_set(whole.size());
  int64_t wrong = 0;
  for (int rank = 0; rank < device_count(program.mesh); ++rank) {
    const T* values = at<T>(seen_[rank].at(step - 1), offset);
    for (int64_t local = 0; local < product(shape, &Dimension::local_size); ++local) {
      const std::optional<int64_t> index = whole_index(shape, program.mesh, rank, local);
      if (index && !is_set[*index]) {
        whole[*index] = values[local];
        is_set[*index] = true;
      }
      if (values[local] != (index ? whole[*index] : 0)) ++wrong;
    }
  }
  EXPECT_EQ(wrong, 0) << "elements differ between replicas, or are padding that is not zero";
  return whole;
}

std::vector<float> FakeModel::floats_seen(int input, int step) {
  return assemble<float>(inputs()[input].shape, inputs()[input].offset, step);
}

std::vector<int32_t> FakeModel::ids_seen(int input, int step) {
  return assemble<int32_t>(inputs()[input].shape, inputs()[input].offset, step);
}

std::vector<float> FakeModel::variable_seen(int variable, int step) {
  const Variable& seen = program.variables[variable];
  return assemble<float>(seen.shape, seen.offset, step);
}

StepScalars FakeModel::scalars_seen(int rank, int step) {
  return *at<StepScalars>(seen_[rank].at(step - 1), 0);
}

}  // namespace meshc::runtime::test
