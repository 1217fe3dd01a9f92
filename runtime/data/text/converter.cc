#include "runtime/data/text/converter.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "runtime/base/checksums.h"
#include "runtime/base/files/json.h"
#include "runtime/base/files/mapped_file.h"
#include "runtime/base/messages.h"
#include "runtime/data/formats/byte_tokens.h"
#include "runtime/data/formats/formats.h"
#include "runtime/data/text/gunzip.h"
#include "runtime/data/text/helper.h"

namespace meshc::runtime {
namespace {

namespace fs = std::filesystem;

constexpr std::array kModelNames{"decoder", "encoder_decoder", "masked", "classifier", "encoder"};
constexpr std::array kTokenizerCompanions{"tokenizer_config.json", "special_tokens_map.json",
                                          "chat_template.jinja"};

/// Of every byte, since an edit anywhere must not find the old entry.
uint64_t checksum_of_file(const std::string& path, World& world) {
  constexpr size_t kChunkBytes = 1 << 20;
  const MappedFile file(path);
  uint64_t sum = file.bytes().size();
  for (size_t begin = 0; begin < file.bytes().size(); begin += kChunkBytes) {
    sum = checksum(file.bytes().substr(begin, kChunkBytes), sum);
    world.report_progress();
  }
  return sum;
}

bool is_gzipped(const std::string& path) { return format_of(path) == Format::gzip; }

/// The one before .gz, if that is the last.
std::string inner_extension(const std::string& path) {
  return extension_of(extension_of(path) == ".gz" ? fs::path(path).stem().string() : path);
}

}  // namespace

std::vector<std::string> files_of_tokenizer(const DataOptions& options) {
  const std::string tokenizer = tokenizer_json(options);
  if (tokenizer.empty()) return {};
  std::vector<std::string> files{tokenizer};
  for (const char* name : kTokenizerCompanions) {
    const fs::path path = fs::path(tokenizer).replace_filename(name);
    if (fs::exists(path)) files.push_back(path);
  }
  return files;
}

uint64_t checksum_of_tokenizer(const DataOptions& options) {
  const std::vector<std::string> files = files_of_tokenizer(options);
  if (files.empty()) return 0;
  uint64_t sum = 0;
  for (const std::string& file : files) sum = checksum(MappedFile(file).bytes(), sum);
  // Of the model's config, only the end token matters.
  const fs::path config = fs::path(files[0]).replace_filename("config.json");
  const nlohmann::json model = fs::exists(config)
                                   ? parse_json_object(read_small_file(config), config)
                                   : nlohmann::json::object();
  return checksum(model.value("eos_token_id", nlohmann::json()).dump(), sum);
}

Converter::Converter(const std::vector<Input>& inputs, const DataOptions& options, bool predicts)
    : inputs_(inputs), options_(options), text_(inputs), predicts_(predicts) {}

bool Converter::tokenizes_plain_text() const {
  return text_.tokens != nullptr && text_.tokens->indexed_size > kByteValues && !options_.bytes &&
         !tokenizer_json(options_).empty();
}

bool Converter::needs_helper(const std::string& path) const {
  const Format format = format_of(path);
  if (format == Format::csv) return true;
  if (format == Format::text) return tokenizes_plain_text();
  const bool may_be_text =
      format == Format::json_lines || format == Format::parquet || format == Format::arrow;
  return may_be_text && text_.tokens != nullptr &&
         text_.is_text(open_named_columns(path)->columns(), options_);
}

bool Converter::is_needed_for(const std::string& path) const {
  try {
    return is_gzipped(path) || needs_helper(path);
  } catch (const std::exception&) {
    return false;
  }
}

std::string Converter::settings() const {
  using Model = TextInputs::Model;
  // The tokenizer cuts these itself, and so keeps their last special token.
  std::vector<int64_t> limits;
  if (options_.truncate && text_.model != Model::decoder && text_.model != Model::masked) {
    limits.push_back(row_length(*text_.tokens));
    if (text_.model == Model::encoder_decoder) limits.push_back(row_length(*text_.labels));
  }
  std::vector<std::string> columns(inputs_.size());
  std::ranges::transform(inputs_, columns.begin(),
                         [&](const Input& input) { return options_.column_for(input); });
  // A build with --pack shares the entries of one without.
  if (takes_packed_rows(inputs_))
    columns.erase(columns.begin() + input_for(inputs_, Role::Part::positions));
  nlohmann::json settings{{"model", kModelNames.at(static_cast<size_t>(text_.model))},
                          {"columns", text_.named_columns(options_)},
                          {"predicts", predicts_},
                          {"plain_text", tokenizes_plain_text()},
                          {"limits", limits},
                          {"inputs", columns},
                          {"ids", nullptr}};
  if (text_.rejected_tokens != nullptr) settings["model"] = "preference";
  if (options_.prompts != DataOptions::Prompts::none)
    settings["model"] = options_.prompts == DataOptions::Prompts::chats ? "chats" : "prompts";
  if (text_.tokens != nullptr)
    settings["ids"] = options_.prefers_text() ? "" : options_.column_for(*text_.tokens);
  return settings.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

bool Converter::unzip(const Job& job, const CacheWork& work) const {
  const std::string extension = inner_extension(job.path);
  if (extension == ".csv" || extension == ".tsv" || (extension == ".txt" && tokenizes_plain_text()))
    return false;
  const fs::path staged = work.folder() / job.unzipped;
  gunzip(job.path, staged, [&] { work.report_progress(); });
  // The helper reads the original, so the cache keeps no copy of text.
  if (is_needed_for(staged)) {
    fs::remove(staged);
    return false;
  }
  fs::rename(staged, data_cache() / job.unzipped);
  return true;
}

std::vector<std::string> Converter::convert(const std::vector<std::string>& paths,
                                            World& world) const {
  uint64_t recipe = checksum(settings(), checksum_of_tokenizer(options_));
  for (const HelperModule& module : helper_modules()) recipe = checksum(module.source, recipe);
  std::vector<Job> jobs;
  uint64_t all = 0;
  for (const std::string& path : paths) {
    const std::string extension = inner_extension(path);
    const uint64_t content = checksum(extension, checksum_of_file(path, world));
    jobs.push_back({path, to_hex(checksum(to_hex(content), recipe)), to_hex(content) + extension});
    all = checksum(jobs.back().stem, all);
  }
  const fs::path cache = data_cache();
  const auto entry_of = [&](const Job& job) -> std::string {
    for (const std::string& name : {job.stem + ".tokens", job.stem + ".jsonl"}) {
      if (fs::exists(cache / name)) return name;
    }
    // What one model read as ids, another may take for text.
    const bool is_unzipped =
        fs::exists(cache / job.unzipped) && !is_needed_for(cache / job.unzipped);
    return is_unzipped ? job.unzipped : "";
  };
  const auto is_missing = [&](const Job& job) { return entry_of(job).empty(); };
  if (std::ranges::any_of(jobs, is_missing)) {
    const CacheWork work(to_hex(all), world);
    nlohmann::json files = nlohmann::json::array();
    for (const Job& job : jobs) {
      if (!is_missing(job) || (is_gzipped(job.path) && unzip(job, work))) continue;
      files.push_back(std::array{job.path, (cache / job.stem).string()});
    }
    if (!files.empty()) {
      note("converting {} file{} once, into {}", files.size(), files.size() == 1 ? "" : "s",
           cache.string());
      run_helper({{"settings", nlohmann::json::parse(settings())},
                  {"tokenizer", tokenizer_json(options_)},
                  {"files", files}},
                 work, [](const std::string& line) { note("{}", line); });
    }
  }
  std::vector<std::string> entries(jobs.size());
  std::ranges::transform(jobs, entries.begin(), entry_of);
  if (std::ranges::count(entries, "") > 0)
    fail("the converted data is missing from {}; check MESHC_PYTHON", cache.string());
  return entries;
}

}  // namespace meshc::runtime
