#include "runtime/client/batches.h"

#include <algorithm>
#include <atomic>

#include "runtime/base/files/fingerprint.h"
#include "runtime/base/messages.h"
#include "runtime/base/together.h"
#include "runtime/client/prediction_inputs.h"
#include "runtime/client/statistics.h"
#include "runtime/engine/overflow.h"

namespace meshc::runtime {

void feed(Invocation& call, const Dataset& data, int64_t batch) {
  call.bind_inputs([&](std::span<const Invocation::Piece> pieces) {
    const auto lock = data.lock_batch();
    for (const auto& [input, run, values] : pieces) {
      data.read(input, batch, run.item, run.first, run.count, values);
    }
  });
}

void require_rows(const Program& program, const Function& function) {
  if (example_rank(function) > 0) return;
  fail("{} has no input with the dimension batch, so it has no rows to evaluate", program.model);
}

void check_padding_rows(const Function& function, const Dataset& data) {
  if (function.mixes_rows_at.empty() || data.rows() % data.batch_size() == 0) return;
  fail(
      "the {} rows to evaluate do not fill batches of {}, and at {} the model mixes a batch's "
      "rows, so padding rows would count; build with an --eval-batch that divides the rows",
      data.rows(), data.batch_size(), function.mixes_rows_at);
}

std::unique_ptr<Dataset> open_rows(const Function& function, const DataOptions& options, Pass pass,
                                   World& world) {
  auto data = std::make_unique<Dataset>(function.inputs, options_for_pass(function, options, pass),
                                        /*seed=*/0, pass, &world);
  check_padding_rows(function, *data);
  return data;
}

void confirm_same_rows(const char* flag, const Dataset& data, World& world) {
  if (world.processes() == 1) return;
  confirm_agreement(world, {{flag, fingerprint_of(data.files(), world)},
                            {"the number of rows to evaluate", fmt::to_string(data.rows())}});
}

void run_batches(Engine& engine, const Function& function, const Dataset& data,
                 const std::function<void(const Batch&, Invocation&)>& collect) {
  const int64_t size = data.batch_size();
  const auto all_examples = static_cast<int32_t>(std::min<int64_t>(data.rows(), INT32_MAX));
  const Output* overflow = find_output(function, Output::Kind::overflow);
  std::atomic<bool> has_overflowed = false;
  engine.run(function.name, [&](Invocation& call) {
    StatisticTotals totals(function.statistics);
    for (int64_t first = 0; first < data.rows(); first += size) {
      const Batch batch{first, std::min(size, data.rows() - first)};
      feed(call, data, 1 + first / size);
      totals.write_to(call.device());
      call.start({.examples = static_cast<int32_t>(batch.examples), .data_examples = all_examples});
      // Every device waits, so that one's fault surfaces in the batch that caused it.
      call.wait();
      totals.add_batch(call.device());
      // A trace shows training steps alone.
      call.device().take_intervals();
      if (overflow != nullptr && call.read_scalar(*overflow) > 0) {
        has_overflowed = true;
        break;
      }
      collect(batch, call);
      engine.world().report_progress();
    }
  });
  if (has_overflowed) throw Overflow("in the evaluation");
}

}  // namespace meshc::runtime
