#include "runtime/data/text/conversions.h"

#include <algorithm>
#include <sstream>

#include "runtime/base/checksums.h"
#include "runtime/base/messages.h"
#include "runtime/base/together.h"
#include "runtime/data/formats/formats.h"
#include "runtime/data/formats/tokenized.h"
#include "runtime/data/text/converter.h"
#include "runtime/data/text/label_names.h"
#include "runtime/data/text/text_columns.h"

namespace meshc::runtime {
namespace {

/// Process 0 converts. A host that does not share its cache then does so too, once.
std::vector<std::string> convert_together(const Converter& converter,
                                          const std::vector<std::string>& paths, World& world) {
  std::istringstream lines(from_first(world, "converting the data", [&] {
    return fmt::to_string(fmt::join(converter.convert(paths, world), "\n"));
  }));
  std::vector<std::string> entries;
  for (std::string entry; std::getline(lines, entry);) entries.push_back(entry);
  from_each(world, "converting the data on each host", [&] {
    const std::filesystem::path cache = data_cache();
    const auto is_here = [&](const std::string& entry) {
      return std::filesystem::exists(cache / entry);
    };
    if (entries.size() != paths.size() || !std::ranges::all_of(entries, is_here)) {
      entries = converter.convert(paths, world);
    }
    for (std::string& entry : entries) entry = cache / entry;
    return "";
  });
  return entries;
}

}  // namespace

Conversions::Conversions(const std::vector<Input>& inputs, const DataOptions& options,
                         bool predicts, const std::vector<std::string>& paths, World& world)
    : options_(options), text_(inputs) {
  const Converter converter(inputs, options, predicts);
  std::vector<std::string> converted;
  for (const std::string& path : paths) {
    if (converter.is_needed_for(path)) converted.push_back(path);
    world.report_progress();
  }
  if (converted.empty()) return;
  const std::vector<std::string> entries = convert_together(converter, converted, world);
  for (size_t i = 0; i < entries.size(); ++i) {
    stored_[converted[i]] = entries[i];
    if (extension_of(entries[i]) != ".tokens") continue;
    has_text_ = true;
    const TokenizedText text(entries[i]);
    labels_.insert(text.labels().begin(), text.labels().end());
  }
}

const std::string& Conversions::stored_as(const std::string& path) const {
  const auto found = stored_.find(path);
  return found == stored_.end() ? path : found->second;
}

std::unique_ptr<Table> Conversions::open_tokenized(const std::string& path) const {
  return open_text_columns(stored_as(path), path, text_, options_, label_names_);
}

std::vector<std::string> Conversions::tokenizer_files() const {
  return has_text_ ? files_of_tokenizer(options_) : std::vector<std::string>();
}

std::string Conversions::tokenizer_digest() const {
  return "files with checksum " + to_hex(checksum_of_tokenizer(options_));
}

void Conversions::number_labels(const std::set<std::string>& trained, bool announces) {
  label_names_ = order_labels(trained, labels_, options_.label_file, *text_.labels);
  if (label_names_.empty() || !(announces || (trained.empty() && !labels_.empty()))) return;
  announce_labels(label_names_);
}

}  // namespace meshc::runtime
