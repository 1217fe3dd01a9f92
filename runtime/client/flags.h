// Kinds of flag, which check their values and refuse them in the same words. CLI11 is slow to
// compile, so only flags.cc includes it.
#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

#include "runtime/base/numbers.h"

namespace CLI {  // NOLINT(readability-identifier-naming)
class App;
class Option;
}  // namespace CLI

namespace meshc::runtime {

template <class Number>
struct Bounds {
  Number least, most;
  const char* text;
};

inline constexpr int64_t kMostInteger = std::numeric_limits<int64_t>::max();
inline constexpr Bounds<int64_t> kCount{0, kMostInteger, "a whole number, 0 or more"};
inline constexpr Bounds<int64_t> kOneOrMore{1, kMostInteger, "a whole number, 1 or more"};
inline constexpr Bounds<uint64_t> kSeed{0, std::numeric_limits<uint64_t>::max(), kCount.text};
inline constexpr Bounds<double> kShare{std::numeric_limits<double>::min(), 1 - 0x1p-53,
                                       "a number above 0 and below 1"};

[[noreturn]] void refuse(const std::string& flag, const std::string& wanted,
                         const std::string& given);

class Flag {
 public:
  explicit Flag(CLI::Option* option) : option_(option) {}

  Flag needs(Flag other);
  Flag excludes(Flag other);
  /// What the help shows.
  Flag default_text(const std::string& text);
  Flag placeholder(const char* text);

 private:
  CLI::Option* option_;
};

/// A command line. What its flags write to must outlive the parsing.
class Flags {
 public:
  using Take = std::function<void(const std::string&)>;

  explicit Flags(const std::string& description);
  ~Flags();

  /// The help lists the next flags under this heading.
  Flags& under(const char* heading);

  /// `take` sees each value in turn, so a later one overrides an earlier one or adds to it.
  Flag value(const char* flag, const char* placeholder, const char* help, const Take& take);
  Flag toggle(const char* flag, bool& out, bool given, const char* help);
  Flag word(const char* flag, const char* placeholder, std::string& out, const char* help);
  Flag path(const char* flag, const char* placeholder, std::string& out, const char* help);
  /// Takes all the words up to the next flag.
  Flag values(const char* flag, const char* placeholder, const char* help, const Take& take);
  Flag paths(const char* flag, std::vector<std::string>& out, const char* help);

  // CLI11's own conversion reads 010 as 8, and its ranges let NaN pass.
  template <class Number>
  Flag number(const char* flag, Number& out, const Bounds<Number>& bounds, const char* help) {
    const auto take = [flag, &out, bounds](const std::string& text) {
      const std::optional<Number> given = parse_number<Number>(text);
      if (!given || !(*given >= bounds.least && *given <= bounds.most)) {
        refuse(flag, bounds.text, text);
      }
      out = *given;
    };
    return value(flag, std::is_integral_v<Number> ? "N" : "X", help, take)
        .default_text(fmt::to_string(out));
  }

  /// False if it has printed the help. `if_unknown` ends the error for a flag that it lacks.
  bool parse(int argc, char** argv, const char* if_unknown = "see --help");
  bool has(const std::string& flag) const;
  bool was_given(const char* flag) const;

 private:
  std::unique_ptr<CLI::App> app_;
  const char* heading_ = "";
};

}  // namespace meshc::runtime
