#include "runtime/generation/prompts.h"

#include <algorithm>

#include "kernels/random.h"
#include "runtime/base/messages.h"
#include "runtime/base/tensors/random.h"
#include "runtime/data/data_files.h"
#include "runtime/data/formats/formats.h"

namespace meshc::runtime {
namespace {

constexpr int64_t kSyntheticPrompts = 16, kLongestSyntheticPrompt = 64;

std::vector<std::string> prompt_files(const DataOptions& options) {
  if (options.paths.front() == kSynthetic) return {};
  FileList list = list_data_files(options.paths);
  if (!list.no_data.empty()) note("skipped what is no data: {}", list_names(list.no_data));
  return std::move(list.files);
}

}  // namespace

std::vector<Input> prompt_inputs(const Decoding& decoding) {
  const int64_t length = decoding.has_source() ? decoding.source_length : decoding.length;
  const Input ids{.name = "input_ids",
                  .type = Type::i32,
                  .shape = {{"batch", 1, 1}, {decoding.source_length_name, length, length}},
                  .example_rank = 1,
                  .indexed_name = "vocab",
                  .indexed_size = decoding.prompt_vocab};
  Input mask = ids;
  mask.name = mask.indexed_name = "attention_mask";
  mask.indexed_size = 2;
  return {ids, mask};
}

PromptRows::PromptRows(const Decoding& decoding, const DecodingSettings& settings,
                       const DataOptions& options, World& world)
    : decoding_(decoding),
      settings_(settings),
      options_(options),
      inputs_(prompt_inputs(decoding)),
      text_inputs_{inputs_.front()},
      files_(prompt_files(options)),
      conversions_(text_inputs_, options, /*predicts=*/true, files_, world) {
  while (const std::optional<Prompt> prompt = next()) {
    const std::vector<int32_t>& ids = prompt->ids;
    std::string subject = fmt::format("row {}", prompt->row);
    if (reader_ && row_in_file_ != row_)
      subject += fmt::format(", which is row {}", row_in_file_ - 1);
    if (reader_) subject += " of " + reader_->path() + (row_in_file_ != row_ ? "," : "");
    room_after(decoding, settings, std::ssize(ids), subject);
    for (const int32_t id : ids) digest_ = kernels::random_stream(digest_ + ids.size(), id);
    world.report_progress();
  }
  if (row_ == 0) fail("the data has no rows: {}", list_names(files_));
  reader_.reset();
  opened_files_ = row_ = 0;
}

void PromptRows::open(const std::string& path) {
  const std::string& stored = conversions_.stored_as(path);
  const Format format = format_of(stored);
  std::unique_ptr<Table> table = format == Format::tokenized    ? conversions_.open_tokenized(path)
                                 : format == Format::json_lines ? open_json_lines(stored, path, {})
                                                                : open_named_columns(stored);
  if (!table) {
    fail("{} has no rows of prompts; give JSON Lines, CSV, Parquet or Arrow, or use --prompt",
         path);
  }
  reader_ = std::make_unique<TableReader>(path, std::move(table), options_);
  if (!reader_->offers(inputs_[0])) {
    fail("{} has none of the columns 'input_ids', 'prompt' and 'messages'; {}", path,
         reader_->alternatives_for(inputs_[0]));
  }
  if (format != Format::tokenized && options_.prompts == DataOptions::Prompts::chats)
    fail("--chat needs text, but {} has ids; drop it, or give --column prompt=NAME", path);
  reader_->choose(inputs_[0]);
  if (format != Format::tokenized) reader_->choose_if_present(inputs_[1]);
  reader_->finish_choosing();
  row_in_file_ = 0;
}

std::vector<int32_t> PromptRows::read_ids() {
  const Row& row = reader_->read(row_in_file_++);
  if (reader_->fields() == 1) return {row.cells[0].begin(), row.cells[0].end()};
  reader_->require_same_length(row, 1, 0);
  std::vector<int32_t> ids;
  for (size_t i = 0; i < row.cells[0].size(); ++i) {
    if (row.cells[1][i] != 0) ids.push_back(row.cells[0][i]);
  }
  return ids;
}

std::vector<int32_t> PromptRows::draw_ids() const {
  const uint64_t stream = kernels::random_stream(stream_for(0, Purpose::synthetic_data), row_);
  const int64_t longest =
      std::clamp<int64_t>(longest_prompt(decoding_, settings_), 1, kLongestSyntheticPrompt);
  std::vector<int32_t> ids(1 + kernels::random_bits(stream, 0) % longest);
  for (size_t i = 0; i < ids.size(); ++i)
    ids[i] = static_cast<int32_t>(kernels::random_bits(stream, i + 1) % decoding_.prompt_vocab);
  return ids;
}

std::optional<Prompt> PromptRows::next() {
  const bool is_synthetic = options_.paths.front() == kSynthetic;
  const int64_t usual_rows = is_synthetic ? kSyntheticPrompts : INT64_MAX;
  if (row_ == (options_.eval_rows > 0 ? options_.eval_rows : usual_rows)) return std::nullopt;
  while (!is_synthetic && (!reader_ || row_in_file_ == reader_->table().rows())) {
    if (opened_files_ == files_.size()) return std::nullopt;
    open(files_[opened_files_++]);
  }
  std::vector<int32_t> ids = is_synthetic ? draw_ids() : read_ids();
  return Prompt{row_++, std::move(ids)};
}

}  // namespace meshc::runtime
