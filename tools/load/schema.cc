#include "tools/load/schema.h"

#include <set>

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/JSON.h"
#include "tools/base/diagnostics.h"
#include "tools/base/files.h"
#include "tools/load/json_text.h"
#include "tools/load/text_proto.h"

using llvm::StringRef;
using nlohmann::json;

namespace meshc {
namespace {

/// The same for int_domain, intDomain and INT-DOMAIN.
std::string folded(StringRef name) {
  std::string letters = name.lower();
  std::erase_if(letters, [](char c) { return llvm::isSpace(c) || c == '_' || c == '-'; });
  return letters;
}

/// Of both formats: all values that `message` has at `path`, whose names are folded.
std::vector<const json*> valuesAt(const json& message, llvm::ArrayRef<StringRef> path) {
  if (path.empty()) return message.is_null() ? std::vector<const json*>() : std::vector{&message};
  std::vector<const json*> values;
  if (!message.is_object()) return values;
  for (const auto& [key, field] : message.items()) {
    if (folded(key) != path[0]) continue;
    if (!field.is_array()) {
      llvm::append_range(values, valuesAt(field, path.drop_front()));
      continue;
    }
    for (const json& value : field) llvm::append_range(values, valuesAt(value, path.drop_front()));
  }
  return values;
}

std::string textOf(const json& value) {
  return value.is_string() ? value.get<std::string>()
                           : value.dump(-1, ' ', false, json::error_handler_t::replace);
}

[[noreturn]] void refuseSchema(const std::string& path, const std::string& message,
                               const std::string& remedy) {
  throw Failure{{.code = "schema", .message = message, .notes = {remedy}, .file = path}};
}

/// One `feature` of the schema.
class SchemaColumn {
 public:
  SchemaColumn(const json& message, const std::string& path, size_t number)
      : name(say("feature {0}", number)), message(message), path(path) {
    const std::string given = single({"name"});
    if (given.empty() || !llvm::json::isUTF8(given))
      refuseSchema(path, say("{0} of {1} has no name in UTF-8", name, path),
                   "give it its column's");
    name = given;
    for (const json* tag : valuesAt(message, {"annotation", "tag"})) {
      // Some versions of Merlin write Python's name for a tag, as in Tags.ITEM_ID.
      const std::string word = StringRef(textOf(*tag)).trim().lower();
      tags.push_back(word.starts_with("tags.") ? word.substr(5) : word);
    }
  }

  bool isItem() const { return isIdOf("item"); }
  bool isCategorical() const {
    if (isItem() || hasTag({"categorical"})) return true;
    const std::string flag = folded(single({"intdomain", "iscategorical"}));
    return !hasTag({"continuous"}) && (flag == "true" || flag == "t" || flag == "1");
  }
  /// A target would give the answer away, and a session's id says nothing about another session.
  bool isInput() const {
    const bool isExcluded = isIdOf("session") || hasTag({"target", "binary", "binaryclassification",
                                                         "regression", "multiclassclassification"});
    return isItem() || (!isExcluded && (isCategorical() || hasTag({"continuous"})));
  }
  bool isList() const {
    return hasTag({"list", "sequence"}) || !valuesAt(message, {"valuecount"}).empty() ||
           !valuesAt(message, {"shape", "dim"}).empty();
  }

  int64_t categories() const {
    const std::string largest = single({"intdomain", "max"});
    double id = 0;
    if (StringRef(largest).trim().getAsDouble(id) || id != std::floor(id) || id < 0 ||
        id >= INT32_MAX) {
      refuseSchema(
          path,
          say("'{0}' in {1} is categorical, but {2}", name, path,
              largest.empty() ? "has no int_domain with a max"
                              : say("its max {0} is no id from 0 to {1}", largest, INT32_MAX - 1)),
          say("correct that, give its number of ids with {0}, or drop it with {1}",
              shellWords({"--feature", name + ":SIZE"}),
              shellWords({"--feature", name + ":none"})));
    }
    return static_cast<int64_t>(id) + 1;
  }

  std::string name;
  std::vector<std::string> tags;

 private:
  /// Any of these folded ones.
  bool hasTag(llvm::ArrayRef<StringRef> any) const {
    return llvm::any_of(tags, [&](StringRef tag) { return llvm::is_contained(any, folded(tag)); });
  }
  bool isIdOf(const std::string& thing) const {
    return hasTag({thing + "id"}) || (hasTag({thing}) && hasTag({"id"}));
  }

  /// Empty if there is none.
  std::string single(llvm::ArrayRef<StringRef> field) const {
    const std::vector<const json*> values = valuesAt(message, field);
    if (values.size() > 1)
      refuseSchema(path, say("'{0}' in {1} has its {2} twice", name, path, field.back()),
                   "keep one");
    return values.empty() ? "" : textOf(*values[0]);
  }

  const json& message;
  const std::string& path;
};

}  // namespace

Schema readSchema(const std::string& path, llvm::function_ref<bool(const std::string&)> isGiven) {
  const std::string text = readTextFile(path, "schema");
  const bool isJson = StringRef(text).ltrim().find_first_of("{[/") == 0;
  const json root = isJson ? parseJson(text, path, "schema", JsonComments::allowed)
                           : parseTextProto(text, path, "schema");
  Schema schema;
  std::set<std::string> names;
  for (const json* message : valuesAt(root, {"feature"})) {
    const SchemaColumn column(*message, path, names.size() + 1);
    if (!names.insert(column.name).second)
      refuseSchema(path, say("{0} lists '{1}' twice", path, column.name), "keep one");
    if (!column.isInput()) continue;
    Feature& feature = schema.features.emplace_back(Feature{column.name});
    if (column.isCategorical() && !isGiven(column.name)) feature.size = column.categories();
    std::vector<std::string>& tags = schema.tags[column.name] = column.tags;
    if (column.isItem()) tags.emplace_back("item_id");
    if (column.isCategorical()) tags.emplace_back("categorical");
    if (column.isList()) tags.emplace_back("list");
  }
  if (names.empty()) {
    refuseSchema(path, say("{0} has no \"feature\", so it is no Merlin schema", path),
                 "give the schema.pbtxt or schema.json that NVTabular writes beside the data");
  }
  if (schema.features.empty()) {
    refuseSchema(path, say("no column of {0} is tagged as an input", path),
                 "tag the items with item_id, and others with categorical or continuous");
  }
  return schema;
}

}  // namespace meshc
