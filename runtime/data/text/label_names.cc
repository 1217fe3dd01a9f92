#include "runtime/data/text/label_names.h"

#include <algorithm>
#include <cctype>
#include <filesystem>
#include <map>
#include <nlohmann/json.hpp>

#include "runtime/base/files/json.h"
#include "runtime/base/files/mapped_file.h"
#include "runtime/base/messages.h"
#include "runtime/base/numbers.h"

namespace meshc::runtime {
namespace {

bool is_number(const std::string& label) { return parse_number<int64_t>(label).has_value(); }

}  // namespace

std::vector<std::string> saved_labels(const std::string& path) {
  if (std::error_code unread; !std::filesystem::exists(path, unread)) return {};
  const nlohmann::json ids =
      parse_json_object(read_small_file(path), path).value("label2id", nlohmann::json());
  if (!ids.is_object()) return {};
  std::vector<std::string> names(ids.size());
  for (const auto& [name, value] : ids.items()) {
    // Some configs hold the numbers as strings.
    const auto id =
        parse_number<size_t>(value.is_string() ? value.get<std::string>() : value.dump());
    if (!id || *id >= names.size() || !names[*id].empty()) return {};
    names[*id] = name;
  }
  return names;
}

std::vector<std::string> order_labels(const std::set<std::string>& trained,
                                      const std::set<std::string>& own,
                                      const std::string& label_file, const Input& input) {
  const std::set<std::string>& labels = trained.empty() ? own : trained;
  std::vector<std::string> names = saved_labels(label_file);
  if (std::ssize(names) > input.indexed_size) names.clear();
  const std::set<std::string> known(names.begin(), names.end());
  if (std::ranges::includes(known, labels)) return names;
  if (std::ranges::all_of(labels, is_number)) return {};
  // Without training, other ids than the model has learned would only be measured wrongly.
  // transformers writes LABEL_0 where it knows no names.
  if (trained.empty() && !names.empty() && names[0] != "LABEL_0") return names;
  names.assign(labels.begin(), labels.end());
  if (std::ssize(names) > input.indexed_size) {
    fail("the data has {0} labels, over {1}={2}: {3}; rebuild with --set {1}={0}", names.size(),
         input.indexed_name, input.indexed_size, list_names(names));
  }
  return names;
}

void announce_labels(const std::vector<std::string>& names) {
  note("the labels, from id 0 on, are: {}", list_names(names));
  std::map<std::string, std::string> by_folded;
  for (const std::string& name : names) {
    std::string folded = name.substr(0, name.find_last_not_of('.') + 1);
    std::ranges::transform(folded, folded.begin(),
                           [](unsigned char letter) { return std::tolower(letter); });
    if (const auto [first, is_new] = by_folded.emplace(folded, name); !is_new) {
      note("'{}' and '{}' are two classes; if they are one, spell them alike", first->second, name);
    }
  }
}

int64_t id_of_label(const std::string& label, const std::vector<std::string>& names,
                    const std::string& path) {
  if (names.empty() && is_number(label)) return *parse_number<int64_t>(label);
  const auto found = std::ranges::find(names, label);
  if (found != names.end()) return found - names.begin();
  fail("{} has the label '{}', but those that the model is trained on are {}; correct or remove it",
       path, label, names.empty() ? "numbers" : list_names(names));
}

}  // namespace meshc::runtime
