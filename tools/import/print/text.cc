#include "tools/import/print/text.h"

#include <fmt/format.h>

#include <cmath>
#include <iterator>
#include <sstream>

namespace meshc::importer {
namespace {

constexpr size_t kColumns = 100, kLongestWord = 40;

/// C++'s keywords, the macros in small letters, and all that a printed model calls.
bool is_reserved(const std::string& word) {
  static const std::set<std::string> kWords = [] {
    std::istringstream words(
        "alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t "
        "char16_t char32_t class co_await co_return co_yield compl concept const const_cast "
        "consteval constexpr constinit continue decltype default delete do double dynamic_cast "
        "else enum explicit export extern false float for friend goto if inline int long mutable "
        "namespace new noexcept not not_eq nullptr operator or or_eq private protected public "
        "register reinterpret_cast requires return short signed sizeof static static_assert "
        "static_cast struct switch template this thread_local throw true try typedef typeid "
        "typename typeof union unsigned using virtual void volatile wchar_t while xor xor_eq "
        "errno linux math_errhandling sched_priority stderr stdin stdout unix "
        "abs argmax attention avg_pool batch_norm broadcast cast concat constant contract conv "
        "conv_transpose cos cross_entropy cumsum dense dropout erf exp expm1 floor floor_div "
        "from_file gather gelu gelu_tanh init iota is_finite layer_norm linear log log1p "
        "log_softmax logsumexp m max max_pool maximum mean min minimum normal ones pad pow project "
        "random_normal random_uniform reciprocal relu rename require reshape rms_norm roll rotate "
        "contract_routed recur rsqrt shift sigmoid sign silu sin slice slice_at softmax softplus "
        "sqrt square std "
        "stop_gradient sum tanh top_k where zeros");
    return std::set<std::string>(std::istream_iterator<std::string>(words), {});
  }();
  return kWords.contains(word);
}

/// Where to break so that at most `width` characters come first, or else as few as can be.
size_t break_in(std::string_view text, size_t width) {
  size_t best = std::string::npos;
  double least = INFINITY;
  int depth = 0;
  bool is_quoted = false;
  for (size_t i = 1; i < text.size() && (i <= width || best == std::string::npos); ++i) {
    const char before = text[i - 1];
    if (is_quoted && before == '\\') {
      ++i;
      continue;
    }
    is_quoted ^= before == '"';
    if (is_quoted) continue;
    depth += (before == '(' || before == '{' ? 1 : 0) - (before == ')' || before == '}' ? 1 : 0);
    if (text[i] != ' ' || std::string_view(",+-*/&|=\"").find(before) == std::string::npos)
      continue;
    // A level of nesting weighs as much as 40 empty columns.
    const double cost = (40.0 * (depth + (before == '=' ? 1 : 0))) - static_cast<double>(i);
    if (cost < least) least = cost, best = i;
  }
  return best;
}

}  // namespace

std::string quoted(const std::string& text) {
  std::string literal = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\') literal += '\\';
    literal += c >= ' ' && c <= '~' ? std::string(1, c)
                                    : fmt::format("\\{:03o}", static_cast<unsigned char>(c));
  }
  return literal + '"';
}

std::string number(double value) {
  if (std::isnan(value)) return "NAN";
  if (std::isinf(value)) return value > 0 ? "INFINITY" : "-INFINITY";
  // It will be a float, so it needs only the digits of one, unless it is whole.
  return std::abs(value) <= 0x1p31 && value == std::trunc(value)
             ? fmt::to_string(static_cast<int64_t>(value))
         : std::abs(value) > 3e38 ? fmt::to_string(value)
                                  : fmt::to_string(static_cast<float>(value));
}

std::string braced(const std::vector<std::string>& items) {
  return fmt::format("{{{}}}", fmt::join(items, ", "));
}

std::string as_word(const std::string& text) {
  std::string word;
  for (size_t i = 0; i < text.size() && word.size() < kLongestWord; ++i) {
    const auto c = static_cast<unsigned char>(text[i]);
    const bool is_kept = c < 0x80 && std::isalnum(c) != 0;
    const bool starts_part =
        i > 0 && std::isupper(c) != 0 && std::islower(static_cast<unsigned char>(text[i - 1])) != 0;
    if ((!is_kept || starts_part) && !word.empty() && word.back() != '_') word += '_';
    if (is_kept) word += static_cast<char>(std::tolower(c));
  }
  if (word.ends_with('_')) word.pop_back();
  return word.empty() ? "x" : std::isdigit(word[0]) != 0 ? "layer_" + word : word;
}

std::string last_word(const std::string& path) {
  std::string_view rest = path;
  if (rest.ends_with(".weight")) rest.remove_suffix(std::string_view(".weight").size());
  const size_t letter = rest.find_last_not_of("0123456789.{}");
  const size_t start = letter == std::string::npos ? 0 : rest.rfind('.', letter) + 1;
  return as_word(std::string(rest.substr(start)));
}

std::string Identifiers::add(const std::string& wanted) {
  const std::string word = as_word(wanted), stem = is_reserved(word) ? word + "_out" : word;
  std::string name = stem;
  while (!taken_.insert(name).second) name = fmt::format("{}_{}", stem, ++counts_[stem] + 1);
  return name;
}

std::string wrapped(const std::string& statement, size_t indent) {
  std::string lines;
  std::string_view rest = statement;
  for (size_t own = indent; true; own = indent + 4) {
    const size_t width = kColumns - own;
    const size_t cut = rest.size() <= width ? std::string::npos : break_in(rest, width);
    lines.append(own, ' ').append(rest.substr(0, cut)) += '\n';
    if (cut == std::string::npos) return lines;
    rest.remove_prefix(cut + 1);
  }
}

}  // namespace meshc::importer
