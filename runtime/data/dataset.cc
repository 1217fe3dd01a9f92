#include "runtime/data/dataset.h"

#include <algorithm>
#include <cstddef>
#include <sstream>
#include <utility>

#include "kernels/random.h"
#include "runtime/data/block_shuffle.h"
#include "runtime/data/data_files.h"
#include "runtime/data/holdout.h"
#include "runtime/data/indexed_table.h"
#include "runtime/data/permutation.h"
#include "runtime/launch/computing.h"
#include "runtime/launch/world.h"
#include "runtime/messages.h"
#include "runtime/tensors/random.h"
#include "runtime/together.h"

namespace meshc::runtime {
namespace {

/// Checked before the first step: all of a small data set, without delaying the start on a huge
/// one.
constexpr int64_t kValuesCheckedAhead = 1 << 25;
constexpr int64_t kSyntheticEvaluationRows = 256;
/// Evaluation measures the same thing in every job.
constexpr uint64_t kEvaluationSeed = 0x6576616c;

/// Room for a row in either type.
std::vector<std::byte> row_buffer(const Input& input) {
  return std::vector<std::byte>(row_length(input) * sizeof(float));
}

bool is_scanned(const std::unique_ptr<Source>& source) {
  return source->table() != nullptr && source->table()->needs_scan();
}

}  // namespace

void check_batch_sizes(const std::vector<Input>& inputs) {
  const Input* first = nullptr;
  for (const Input& input : inputs) {
    if (input.example_rank == 0) continue;
    if (first == nullptr) first = &input;
    if (examples_of(input) != examples_of(*first)) {
      fail("input '{}' takes {} rows a step and '{}' takes {}, so no file's rows can feed both",
           first->name, examples_of(*first), input.name, examples_of(input));
    }
  }
}

Dataset::Dataset(const std::vector<Input>& inputs, const DataOptions& options, uint64_t seed,
                 Pass pass, World* world)
    : inputs_(inputs), pass_(pass), context_(std::make_unique<DataContext>(inputs, options, pass)) {
  if (pass != Pass::training) seed = kEvaluationSeed;
  shuffle_stream_ = stream_for(seed, Purpose::shuffle);
  noise_stream_ = stream_for(seed, Purpose::noise);
  if (options.paths.front() == kSynthetic) {
    sources_.push_back(open_synthetic(
        inputs, seed, pass == Pass::training ? INT64_MAX - INT32_MAX : kSyntheticEvaluationRows));
    count_rows();
    return;
  }
  check_batch_sizes(inputs);
  shuffle_ = options.shuffle && pass == Pass::training;
  const std::vector<std::string> files = list_data_files(options.paths);
  files_ = with_companions(files);
  open_files(files, world);
  count_rows();
  report_skipped_rows();
  const Computing computing;
  for (int input = 0; input < std::ssize(inputs); ++input) {
    if (inputs[input].example_rank == 0) check_fixed_input(input);
  }
  check_first_rows();
}

Dataset::~Dataset() = default;

void Dataset::open_files(const std::vector<std::string>& files, World* world) {
  // A text is scanned whole.
  const Computing computing;
  const bool has_events = context_->task() == Role::Task::events;
  int64_t first_row = 0;
  for (const std::string& file : files) {
    sources_.push_back(open_data_file(file, *context_, first_row));
    if (has_events) first_row += sources_.back()->file_rows();
  }
  scan_tables(world);
  // Events are held out by the files' rows, as they are read.
  if (context_->options.eval_fraction == 0 || has_events) return;
  for (auto& source : sources_) {
    const Share share(context_->options.eval_fraction, pass_, first_row);
    first_row += source->rows();
    source = share_of(std::move(source), share, inputs_);
  }
}

void Dataset::scan_tables(World* world) {
  std::vector<IndexedTable*> tables;
  for (const auto& source : sources_) {
    if (is_scanned(source)) tables.push_back(source->table());
  }
  if (tables.empty()) return;
  World& all = world == nullptr ? alone() : *world;
  const auto scanner_of = [&](size_t table) { return static_cast<int>(table % all.processes()); };
  const std::vector<std::string> indices = from_each(all, "reading the data", [&] {
    std::ostringstream out;
    for (size_t i = 0; i < tables.size(); ++i) {
      if (scanner_of(i) != all.process()) continue;
      tables[i]->scan([&] { all.report_progress(); }, nullptr);
      if (all.processes() > 1) tables[i]->write_index(out);
    }
    return out.str();
  });
  for (int process = 0; process < all.processes(); ++process) {
    if (process == all.process()) continue;
    std::istringstream in(indices[process]);
    for (size_t i = process; i < tables.size(); i += all.processes()) tables[i]->read_index(in);
  }
}

void Dataset::count_rows() {
  rows_before_ = file_rows_before_ = blocks_before_ = {0};
  for (const auto& source : sources_) {
    rows_before_.push_back(rows_before_.back() + source->rows());
    file_rows_before_.push_back(file_rows_before_.back() + source->file_rows());
    blocks_before_.push_back(blocks_before_.back() + source->blocks());
  }
  if (!shuffle_ || std::ranges::none_of(sources_, is_scanned)) return;
  block_shuffle_ =
      std::make_unique<BlockShuffle>(rows(), blocks_before_.back(), [this](int64_t block) {
        const auto i = std::ranges::upper_bound(blocks_before_, block) - 1 - blocks_before_.begin();
        const auto first_row = [&](int64_t number) {
          return rows_before_[i] + sources_[i]->first_row_of(number - blocks_before_[i]);
        };
        return Range{first_row(block), first_row(block + 1)};
      });
}

void Dataset::report_skipped_rows() const {
  int64_t skipped = 0;
  std::string reason;
  for (const auto& source : sources_) {
    const IndexedTable* table = source->table();
    if (table == nullptr) continue;
    skipped += table->skipped_rows();
    if (reason.empty() && (table->skipped_rows() > 0 || source->rows() == 0))
      reason = table->needs();
  }
  if (rows() > 0) {
    if (skipped > 0)
      note("skipped {} empty, null or too short rows of {}", skipped,
           list_names(context_->options.paths));
    return;
  }
  const double fraction = context_->options.eval_fraction;
  fail("the data has no rows that are usable{}{}: {}{}",
       fraction > 0 ? fmt::format(" with --eval-fraction {}", fraction) : "",
       skipped > 0 ? fmt::format(" ({} skipped)", skipped) : "", list_names(files_),
       reason.empty() ? "" : "; " + reason);
}

std::vector<std::string> Dataset::tokenizer_files() const {
  return context_->tokenizer ? context_->tokenizer->files() : std::vector<std::string>();
}

std::string Dataset::tokenizer_digest() const {
  return context_->tokenizer ? context_->tokenizer->digest() : "";
}

int64_t Dataset::batch_size() const {
  const auto has_rows = [](const Input& input) { return input.example_rank > 0; };
  const auto first = std::ranges::find_if(inputs_, has_rows);
  return first == inputs_.end() ? 0 : examples_of(*first);
}

void Dataset::check_fixed_input(int input) const {
  const int64_t elements = whole_elements(inputs_[input].shape);
  std::vector<std::byte> first = row_buffer(inputs_[input]);
  std::vector<std::byte> other = first;
  sources_[0]->read(input, {}, 0, elements, first.data());
  for (size_t i = 1; i < sources_.size(); ++i) {
    sources_[i]->read(input, {}, 0, elements, other.data());
    if (other != first) {
      fail("input '{}' has no batch dimension, so all files must agree on it, but {} and {} differ",
           inputs_[input].name, files_[0], files_[i]);
    }
  }
}

void Dataset::check_first_rows() const {
  for (int input = 0; input < std::ssize(inputs_); ++input) {
    if (inputs_[input].example_rank == 0) continue;
    const int64_t elements = row_length(inputs_[input]);
    std::vector<std::byte> buffer = row_buffer(inputs_[input]);
    int64_t rows_left = kValuesCheckedAhead / elements;
    for (const auto& source : sources_) {
      // One input of a made example vouches for all.
      if (is_scanned(source) || (source->table() != nullptr && input > 0)) continue;
      const int64_t rows = std::min(source->rows(), rows_left);
      for (int64_t row = 0; row < rows; ++row)
        source->read(input, {row}, 0, elements, buffer.data());
      rows_left -= rows;
    }
  }
}

std::pair<size_t, int64_t> Dataset::locate(int64_t row) const {
  const auto begin = std::ranges::upper_bound(rows_before_, row) - 1;
  return {begin - rows_before_.begin(), row - *begin};
}

int64_t Dataset::source_row(int64_t row) const {
  const auto [source, own_row] = locate(row);
  return file_rows_before_[source] + sources_[source]->file_row(own_row);
}

int64_t Dataset::row_at(int64_t position) const {
  if (pass_ != Pass::training) return std::min(position, rows() - 1);
  const int64_t index = position % rows();
  if (!shuffle_) return index;
  const uint64_t key = kernels::random_stream(shuffle_stream_, position / rows());
  return block_shuffle_ ? block_shuffle_->permuted_row(index, key) : permuted(index, rows(), key);
}

void Dataset::read(int input, int64_t step, int64_t example, int64_t first, int64_t count,
                   void* out) const {
  if (inputs_[input].example_rank == 0) {
    sources_[0]->read(input, {}, first, count, out);
    return;
  }
  const int64_t position = shift_ + (step - 1) * examples_of(inputs_[input]) + example;
  if (pass_ != Pass::training && position >= rows() && inputs_[input].is_label) {
    std::fill_n(static_cast<int32_t*>(out), count, kIgnoredLabel);
    return;
  }
  const auto [source, row] = locate(row_at(position));
  sources_[source]->read(input, {row, kernels::random_stream(noise_stream_, position)}, first,
                         count, out);
}

std::unique_lock<std::mutex> Dataset::take_turn() const {
  return std::ranges::any_of(sources_, is_scanned) ? std::unique_lock(turn_)
                                                   : std::unique_lock<std::mutex>();
}

}  // namespace meshc::runtime
