// Kinds of flag, which check their values and refuse them in the same words.
#pragma once

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <functional>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

#include "runtime/base/error.h"
#include "runtime/base/numbers.h"

namespace meshc::runtime {

template <class Number>
struct Bounds {
  Number least, most;
  const char* text;
};

[[noreturn]] inline void refuse(const std::string& flag, const std::string& wanted,
                                const std::string& given) {
  throw UsageError(fmt::format("{} takes {}, not '{}'", flag, wanted, given));
}

/// Declares flags under one heading of the help. What they write to must outlive the parsing.
class Flags {
 public:
  using Take = std::function<void(const std::string&)>;

  Flags(CLI::App& app, const char* heading) : app_(&app), heading_(heading) {}

  /// `take` sees each value in turn, so a later one overrides an earlier one or adds to it.
  CLI::Option* value(const char* flag, const char* placeholder, const char* help,
                     const Take& take) {
    const auto take_all = [take](const std::vector<std::string>& values) {
      for (const std::string& value : values) take(value);
      return true;
    };
    return app_->add_option(flag, take_all, help)
        ->type_name(placeholder)
        ->take_all()
        ->group(heading_);
  }

  CLI::Option* toggle(const char* flag, bool& out, bool given, const char* help) {
    return app_->add_flag_callback(flag, [&out, given] { out = given; }, help)->group(heading_);
  }

  CLI::Option* word(const char* flag, const char* placeholder, std::string& out, const char* help) {
    return value(flag, placeholder, help, [flag, placeholder, &out](const std::string& text) {
      require_value(flag, placeholder, text);
      out = text;
    });
  }

  CLI::Option* path(const char* flag, const char* placeholder, std::string& out, const char* help) {
    return value(flag, placeholder, help, [flag, &out](const std::string& text) {
      require_value(flag, "a path", text);
      out = text;
    });
  }

  CLI::Option* paths(const char* flag, std::vector<std::string>& out, const char* help) {
    const auto take = [flag, &out](const std::string& text) {
      require_value(flag, "a path", text);
      out.push_back(text);
    };
    return value(flag, "PATH", help, take)->expected(1, -1)->allow_extra_args();
  }

  // CLI11's own conversion reads 010 as 8, and its ranges let NaN pass.
  template <class Number>
  CLI::Option* number(const char* flag, Number& out, const Bounds<Number>& bounds,
                      const char* help) {
    const auto take = [flag, &out, bounds](const std::string& text) {
      const std::optional<Number> given = parse_number<Number>(text);
      if (!given || !(*given >= bounds.least && *given <= bounds.most)) {
        refuse(flag, bounds.text, text);
      }
      out = *given;
    };
    return value(flag, std::is_integral_v<Number> ? "N" : "X", help, take)
        ->default_str(fmt::to_string(out));
  }

 private:
  /// Else a flag whose value was forgotten would swallow the next flag.
  static void require_value(const char* flag, const char* wanted, const std::string& text) {
    if (text.empty() || text.starts_with("--")) refuse(flag, wanted, text);
  }

  CLI::App* app_;
  const char* heading_;
};

}  // namespace meshc::runtime
