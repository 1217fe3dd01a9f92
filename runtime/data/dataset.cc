#include "runtime/data/dataset.h"

#include <algorithm>
#include <cstddef>
#include <iterator>
#include <utility>

#include "kernels/random.h"
#include "runtime/base/computing.h"
#include "runtime/base/messages.h"
#include "runtime/base/tensors/random.h"
#include "runtime/base/world.h"
#include "runtime/data/data_files.h"
#include "runtime/data/mixture.h"
#include "runtime/data/open_files.h"
#include "runtime/data/recipes/packed_source.h"
#include "runtime/data/recipes/random_stream.h"
#include "runtime/data/shuffle/permutation.h"
#include "runtime/data/sources/holdout.h"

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

/// Where a shuffle needs blocks, rows that are read by values form some of this size.
constexpr int64_t kPlainBlockRows = 64;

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
    : inputs_(inputs), pass_(pass) {
  if (pass != Pass::training) seed = kEvaluationSeed;
  seed_streams(seed);
  const bool is_limited = pass != Pass::training && options.eval_rows > 0;
  if (options.paths.front() == kSynthetic) {
    const int64_t evaluated = is_limited ? options.eval_rows : kSyntheticEvaluationRows;
    sources_.push_back(
        open_synthetic(inputs, seed, pass == Pass::training ? INT64_MAX - INT32_MAX : evaluated));
    count_rows();
    return;
  }
  check_batch_sizes(inputs);
  if (is_mixture(options, pass)) {
    open_mixture(options, seed, world);
  } else {
    World& processes = world == nullptr ? alone() : *world;
    processes_ = processes.processes();
    open_ = std::make_unique<OpenFiles>(inputs, options, pass, processes);
    open_->add_all(processes);
    take_sources();
  }
  if (is_limited) most_rows_ = options.eval_rows;
}

void Dataset::open_mixture(const DataOptions& options, uint64_t seed, World* world) {
  DataOptions own = options;
  own.weights.clear();
  own.eval_rows = 0;
  for (const std::string& path : options.paths) {
    own.paths = {path};
    const uint64_t own_seed = kernels::random_stream(seed, parts_.size());
    parts_.push_back(std::make_unique<Dataset>(inputs_, own, own_seed, pass_, world));
    std::ranges::copy(parts_.back()->files(), std::back_inserter(files_));
  }
  if (options.eval_fraction > 0) refuse_shared_files(parts_);
  sources_.push_back(pass_ == Pass::training ? mixture_of(parts_, options.weights)
                                             : concatenation_of(parts_));
  count_rows();
}

Dataset::Dataset(std::unique_ptr<OpenFiles> files, uint64_t seed)
    : inputs_(files->context().inputs), pass_(files->context().pass), open_(std::move(files)) {
  seed_streams(pass_ == Pass::training ? seed : kEvaluationSeed);
  take_sources();
}

Dataset::~Dataset() = default;

void Dataset::seed_streams(uint64_t seed) {
  shuffle_stream_ = stream_for(seed, Purpose::shuffle);
  noise_stream_ = stream_for(seed, Purpose::noise);
}

void Dataset::take_sources() {
  const Computing computing;
  const DataContext& context = open_->context();
  files_ = with_companions(open_->paths());
  if (context.options.eval_fraction > 0) open_->refuse_repeated_files();
  shuffle_ = context.shuffles();
  ShuffleSpec spec = shuffle_ ? open_->shuffle_spec() : ShuffleSpec();
  sources_ = open_->join(spec.runs_per_block);
  draws_pairs_ = context.stream_recipe && context.task() == Role::Task::sentence_pairs;
  // Events are held out by the files' rows, as they are read.
  if (context.options.eval_fraction > 0 && context.task() != Role::Task::events) {
    int64_t first_row = 0;
    for (auto& source : sources_) {
      const Split split(context.options.eval_fraction, pass_, first_row);
      first_row += source->rows();
      source = split_of(std::move(source), split, inputs_);
    }
  }
  if (context.packs()) {
    for (auto& source : sources_)
      source = pack_rows(std::move(source), inputs_, /*keeps_order=*/!shuffle_);
    spec = packed_shuffle_spec(inputs_);
  }
  count_rows();
  report_what_is_left_out();
  if (shuffle_ ? reads_blocks_ : draws_pairs_) prepare_shuffles(spec);
  for (int input = 0; input < std::ssize(inputs_); ++input) {
    if (inputs_[input].example_rank == 0) check_fixed_input(input);
  }
  check_first_rows();
}

void Dataset::count_rows() {
  for (const auto& source : sources_) {
    rows_.add(source->rows());
    file_rows_.add(source->file_rows());
    if (source->access() == Source::Access::by_blocks) reads_blocks_ = true;
  }
}

void Dataset::prepare_shuffles(ShuffleSpec spec) {
  /// A source with runs of its own, or with null, all that lie between two such.
  struct Stretch {
    const Source* source;
    Range rows;
  };
  std::vector<Stretch> stretches;
  for (int64_t i = 0; i < std::ssize(sources_); ++i) {
    const bool is_plain = sources_[i]->access() == Source::Access::by_values;
    if (!is_plain || stretches.empty() || stretches.back().source != nullptr) {
      stretches.push_back({is_plain ? nullptr : sources_[i].get(), {rows_.before(i), 0}});
    }
    stretches.back().rows.end = rows_.before(i + 1);
  }
  const int64_t parts = spec.runs_per_block;
  RunningTotals runs;
  for (const auto& [source, own] : stretches) {
    runs.add(source != nullptr ? source->runs()
                               : (own.size() + kPlainBlockRows - 1) / kPlainBlockRows * parts);
  }
  const auto rows_of_run = [stretches, runs, parts](int64_t run) -> Range {
    const auto [stretch, own] = runs.locate(run);
    const auto [source, rows] = stretches[stretch];
    if (source != nullptr) {
      return {rows.begin + source->first_row_of(own), rows.begin + source->first_row_of(own + 1)};
    }
    const int64_t first = rows.begin + own / parts * kPlainBlockRows;
    return Range{first, std::min(first + kPlainBlockRows, rows.end)}.part(own % parts, parts);
  };
  block_shuffle_ = std::make_unique<BlockShuffle>(
      rows(), runs.total(), ShuffleSpec{.runs_per_block = parts}, rows_of_run);
  if (shuffle_ && runs.total() > kBufferBlocks * parts) {
    stratified_shuffle_ = std::make_unique<BlockShuffle>(rows(), runs.total(), spec, rows_of_run);
  }
}

void Dataset::report_what_is_left_out() const {
  const DataOptions& options = open_->context().options;
  int64_t skipped = 0, cut = 0;
  std::string reason;
  for (const DataFile& file : open_->files()) {
    const IndexedTable* table = file.table();
    if (table == nullptr) continue;
    skipped += table->skipped_rows();
    cut += table->cut_rows();
    if (table->skipped_rows() > 0 || table->examples() == 0) reason = table->needs();
  }
  if (cut > 0) {
    reason = fmt::format(
        "--truncate cuts off every counted label in {} rows, so rebuild with a greater length",
        cut);
  }
  const double fraction = options.eval_fraction;
  if (rows() == 0) {
    fail("the data has no rows that are usable{}{}: {}{}",
         fraction > 0 ? fmt::format(" with --eval-fraction {}", fraction) : "",
         skipped > 0 ? fmt::format(" ({} skipped)", skipped) : "", list_names(files_),
         reason.empty() ? "" : "; " + reason);
  }
  const std::string paths = list_names(options.paths);
  if (skipped > cut) note("skipped {} empty, null or too short rows of {}", skipped - cut, paths);
  if (cut > 0)
    note("skipped {} rows of {}, in which --truncate cuts off every counted label", cut, paths);
  int64_t unused = 0;
  for (const auto& source : sources_) unused += source->unused_tokens();
  // Training has said so for the rows that it holds out.
  if (unused > 0 && (fraction == 0 || pass_ == Pass::training)) {
    note("left out {} tokens at the end of {}, which fill no example of {}", unused, paths,
         open_->context().stream_recipe->piece_length());
  }
}

std::vector<OpenFiles*> Dataset::opened() const {
  if (open_) return {open_.get()};
  std::vector<OpenFiles*> all(parts_.size());
  std::ranges::transform(parts_, all.begin(), [](const auto& part) { return part->open_.get(); });
  return all;
}

std::vector<std::string> Dataset::tokenizer_files() const {
  std::vector<std::string> files;
  for (OpenFiles* open : opened()) {
    std::ranges::copy(open->conversions().tokenizer_files(), std::back_inserter(files));
    if (!open->context().tokenizer) continue;
    std::ranges::copy(open->context().tokenizer->files(), std::back_inserter(files));
  }
  return files;
}

std::string Dataset::tokenizer_digest() const {
  std::string digest;
  for (OpenFiles* open : opened()) {
    if (open->conversions().has_text()) return open->conversions().tokenizer_digest();
    const DataContext& context = open->context();
    if (context.uses_tokenizer || !context.options.tokenizer.empty()) {
      digest = context.tokenizer->digest();
    }
  }
  return digest;
}

std::vector<std::string> Dataset::label_names() const {
  for (const OpenFiles* open : opened()) {
    if (open->conversions().has_text()) return open->conversions().label_names();
  }
  return {};
}

bool Dataset::lacks_labels() const {
  return std::ranges::any_of(opened(),
                             [](OpenFiles* open) { return open->context().lacks_labels; });
}

bool Dataset::reads(const std::string& input) const {
  return !open_ || !open_->context().options.unread_inputs.contains(input);
}

void Dataset::seek(int64_t step, int64_t position, int64_t unstratified_until) {
  shift_ = position - step * batch_size();
  unstratified_until_ = unstratified_until;
  if (!open_ || position == 0 || position != unstratified_until) return;
  const auto has_cut_rows = [](const DataFile& file) {
    return file.rows && file.rows->cut_rows() > 0;
  };
  if (open_->context().masks_labels || std::ranges::any_of(open_->files(), has_cut_rows)) {
    note(
        "the checkpoint is of an earlier meshc, which ignored loss masks and kept rows without a "
        "counted label; this data now gives other examples, so this epoch may repeat or miss some");
  }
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
      if (source->access() == Source::Access::by_blocks) continue;
      // One input of a made example vouches for all.
      if (source->access() == Source::Access::by_examples && input > 0) continue;
      const int64_t rows = std::min(source->rows(), rows_left);
      for (int64_t row = 0; row < rows; ++row)
        source->read(input, {row}, 0, elements, buffer.data());
      rows_left -= rows;
    }
  }
}

int64_t Dataset::source_row(int64_t row) const {
  const auto [source, own_row] = rows_.locate(row);
  return file_rows_.before(source) + sources_[source]->file_row(own_row);
}

uint64_t Dataset::epoch_key(int64_t position) const {
  return kernels::random_stream(shuffle_stream_, position / rows());
}

BlockShuffle* Dataset::shuffle_at(int64_t position) const {
  const bool is_stratified =
      stratified_shuffle_ && position - position % rows() >= unstratified_until_;
  return (is_stratified ? stratified_shuffle_ : block_shuffle_).get();
}

/// Runs that are decoded in the files' order share their pages.
void Dataset::prefetch_buffer(int64_t position) const {
  // With fewer, a process would decode runs of which it takes no row.
  constexpr int64_t kRowsPerProcess = 4;
  const int64_t index = position % rows();
  BlockShuffle& shuffle = *shuffle_at(position);
  const Range buffer = shuffle.buffer_of(index, epoch_key(position));
  prefetched_until_ = position - index + buffer.end;
  const std::vector<Range> runs = shuffle.runs_in_buffer_of(index, epoch_key(position));
  if (buffer.end - index < kRowsPerProcess * processes_ * std::ssize(runs)) return;
  for (const Range run : runs) {
    if (run.size() == 0) continue;
    const auto [source, row] = rows_.locate(run.begin);
    sources_[source]->prefetch(row);
  }
}

int64_t Dataset::row_at(int64_t position) const {
  const int64_t index = position % rows();
  if (!shuffle_) return index;
  const uint64_t key = epoch_key(position);
  return block_shuffle_ ? shuffle_at(position)->permuted_row(index, key)
                        : permuted(index, rows(), key);
}

int64_t Dataset::other_row(int64_t position, RunningTotals::Place own) const {
  constexpr int kTries = 16;
  RandomStream random(kernels::random_stream(~noise_stream_, position));
  // From the runs that a shuffle mixes here, which are decoded anyway and differ in each epoch.
  BlockShuffle* shuffle = shuffle_at(position);
  for (int tried = 0; shuffle != nullptr && tried < kTries; ++tried) {
    const uint64_t key = epoch_key(position);
    const Range buffer = shuffle->buffer_of(position % rows(), key);
    const int64_t index = buffer.begin + random.below(buffer.size());
    const auto [source, row] = rows_.locate(shuffle->permuted_row(index, key));
    if (source == own.part && row != own.index) return row;
  }
  const int64_t count = sources_[own.part]->rows();
  return count == 1 ? own.index : (own.index + 1 + random.below(count - 1)) % count;
}

void Dataset::read(int input, int64_t step, int64_t example, int64_t first, int64_t count,
                   void* out) const {
  if (inputs_[input].example_rank == 0) {
    sources_[0]->read(input, {}, first, count, out);
    return;
  }
  int64_t position = shift_ + (step - 1) * examples_of(inputs_[input]) + example;
  if (pass_ != Pass::training && position >= rows() && inputs_[input].is_label) {
    std::fill_n(static_cast<int32_t*>(out), count, kNoLabel);
    return;
  }
  if (pass_ != Pass::training) position = std::min(position, rows() - 1);
  if (shuffle_ && reads_blocks_ && position >= prefetched_until_) prefetch_buffer(position);
  const RunningTotals::Place place = rows_.locate(row_at(position));
  const SampleKey sample{place.index, kernels::random_stream(noise_stream_, position),
                         draws_pairs_ ? other_row(position, place) : 0};
  sources_[place.part]->read(input, sample, first, count, out);
}

std::unique_lock<std::mutex> Dataset::lock_batch() const {
  return reads_blocks_ ? std::unique_lock(batch_mutex_) : std::unique_lock<std::mutex>();
}

}  // namespace meshc::runtime
