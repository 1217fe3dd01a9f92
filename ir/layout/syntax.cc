#include "ir/layout/syntax.h"

#include <algorithm>

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

namespace meshc {
namespace {

using llvm::formatv;
using llvm::StringRef;

constexpr StringRef kSeparators = ",;. \t\r\n\v\f";
/// Text copied from a page brings these, which would pass for part of a name.
constexpr StringRef kOddSpaces[] = {"\u00A0", "\u2009", "\u200B", "\u202F", "\u3000", "\uFEFF"};
constexpr size_t kMaxRules = 1024;

/// Both halves point into the text, which gives their offsets.
struct Item {
  StringRef name, value;
};

[[noreturn]] void fail(StringRef text, StringRef at, const std::string& message) {
  throw SyntaxError(message, at.data() - text.data());
}

StringRef takeWord(StringRef& rest) {
  const StringRef word =
      rest.take_until([](char c) { return c == ':' || kSeparators.contains(c); });
  rest = rest.drop_front(word.size());
  return word;
}

std::vector<Item> parseItems(StringRef text, StringRef form) {
  for (const StringRef space : kOddSpaces) {
    if (!text.contains(space)) continue;
    fail(text, text.substr(text.find(space)), "a no-break or other special space; delete it");
  }
  std::vector<Item> items;
  for (StringRef rest = text.ltrim(kSeparators); !rest.empty(); rest = rest.ltrim(kSeparators)) {
    const StringRef name = takeWord(rest);
    if (name.empty()) fail(text, rest, formatv("a name is missing before ':'; write {0}", form));
    StringRef value = rest.ltrim();
    if (!value.consume_front(":")) {
      fail(text, rest, formatv("expected ':' after '{0}'; write {1}", name, form));
    }
    rest = value.ltrim();
    value = takeWord(rest);
    if (value.empty()) fail(text, rest, formatv("nothing follows '{0}:'; write {1}", name, form));
    if (rest.starts_with(":")) {
      fail(text, rest, formatv("a second ':' in one item; write {0}, separated by commas", form));
    }
    items.push_back({name, value});
  }
  return items;
}

Extents parseExtents(StringRef text, size_t maxRank, int64_t maxProduct, StringRef tooLarge) {
  Extents extents;
  int64_t product = 1;
  for (const auto [name, digits] : parseItems(text, "name:size")) {
    if (!llvm::all_of(digits, llvm::isDigit) || digits.starts_with("0")) {
      fail(text, digits,
           formatv("the size of '{0}' is '{1}'; write a positive whole number in plain digits, "
                   "with no sign or leading zero",
                   name, digits));
    }
    if (!isDimensionName(name)) {
      fail(text, name, formatv("the name '{0}' holds '+', which joins mesh dimensions", name));
    }
    if (std::ranges::count(extents, name.str(), &Extent::name) != 0) {
      fail(text, name, formatv("'{0}' is named twice; give each dimension its own name", name));
    }
    if (extents.size() == maxRank) {
      fail(text, name, formatv("too many dimensions: the limit is {0}", maxRank));
    }
    int64_t size = 0;
    if (digits.getAsInteger(10, size) || size > maxProduct / product) {
      fail(text, digits, tooLarge.str());
    }
    product *= size;
    extents.push_back({name.str(), size});
  }
  return extents;
}

}  // namespace

Extents parseMesh(std::string_view text) {
  return parseExtents(text, kMaxMeshRank, kMaxDevices,
                      "too many devices: the limit is 2^20 (1048576) in a mesh");
}

Extents parseShape(std::string_view text) {
  return parseExtents(text, kMaxTensorRank, int64_t{1} << 62,
                      "the tensor is too large: the limit is 2^62 bytes");
}

Rules parseRules(std::string_view text) {
  Rules rules;
  for (const auto [dimension, target] : parseItems(text, "tensor_dimension:mesh_dimension")) {
    std::vector<std::string> seen;
    for (const StringRef part : llvm::split(target, '+')) {
      if (part.empty() || llvm::is_contained(seen, part)) {
        fail(text, target, "'+' joins different mesh dimensions, as in batch:node+gpu");
      }
      if (seen.size() == kMaxMeshRank) {
        fail(text, part, formatv("too many mesh dimensions: the limit is {0}", kMaxMeshRank));
      }
      seen.push_back(part.str());
    }
    const Rule rule{dimension.str(), seen};
    if (!llvm::is_contained(rules, rule)) rules.push_back(rule);
    if (rules.size() > kMaxRules) {
      fail(text, dimension, formatv("too many rules: the limit is {0}", kMaxRules));
    }
  }
  return rules;
}

std::string printExtents(const Extents& extents) {
  auto item = [](const Extent& extent) { return extent.name + ":" + std::to_string(extent.size); };
  return llvm::join(llvm::map_to_vector<4>(extents, item), ",");
}

std::string printRules(const Rules& rules) {
  auto item = [](const Rule& rule) { return rule.dimension + ":" + rule.target(); };
  return llvm::join(llvm::map_to_vector<4>(rules, item), ",");
}

bool isDimensionName(std::string_view name) {
  auto isSyntax = [](char c) { return c == ':' || c == '+' || kSeparators.contains(c); };
  auto isInName = [&](StringRef space) { return StringRef(name).contains(space); };
  return !name.empty() && llvm::none_of(name, isSyntax) && llvm::none_of(kOddSpaces, isInName);
}

}  // namespace meshc
