#include "runtime/client/flags.h"

#include <CLI/CLI.hpp>
#include <cstdio>

#include "runtime/base/error.h"

namespace meshc::runtime {
namespace {

/// Else a flag whose value was forgotten would swallow the next flag.
void require_value(const char* flag, const char* wanted, const std::string& text) {
  if (text.empty() || text.starts_with("--")) refuse(flag, wanted, text);
}

}  // namespace

void refuse(const std::string& flag, const std::string& wanted, const std::string& given) {
  throw UsageError(fmt::format("{} takes {}, not '{}'", flag, wanted, given));
}

Flag Flag::needs(Flag other) { return Flag(option_->needs(other.option_)); }
Flag Flag::excludes(Flag other) { return Flag(option_->excludes(other.option_)); }
Flag Flag::default_text(const std::string& text) { return Flag(option_->default_str(text)); }
Flag Flag::placeholder(const char* text) { return Flag(option_->type_name(text)); }

Flags::Flags(const std::string& description) : app_(std::make_unique<CLI::App>(description)) {}

Flags::~Flags() = default;

Flags& Flags::under(const char* heading) {
  heading_ = heading;
  return *this;
}

Flag Flags::value(const char* flag, const char* placeholder, const char* help, const Take& take) {
  const auto take_all = [take](const std::vector<std::string>& values) {
    for (const std::string& value : values) take(value);
    return true;
  };
  return Flag(app_->add_option(flag, take_all, help)->take_all()->group(heading_))
      .placeholder(placeholder);
}

Flag Flags::toggle(const char* flag, bool& out, bool given, const char* help) {
  return Flag(app_->add_flag_callback(flag, [&out, given] { out = given; }, help)->group(heading_));
}

Flag Flags::word(const char* flag, const char* placeholder, std::string& out, const char* help) {
  return value(flag, placeholder, help, [flag, placeholder, &out](const std::string& text) {
    require_value(flag, placeholder, text);
    out = text;
  });
}

Flag Flags::path(const char* flag, const char* placeholder, std::string& out, const char* help) {
  return word(flag, "a path", out, help).placeholder(placeholder);
}

Flag Flags::values(const char* flag, const char* placeholder, const char* help, const Take& take) {
  value(flag, placeholder, help, [flag, take](const std::string& text) {
    require_value(flag, "a path", text);
    take(text);
  });
  return Flag(app_->get_option(flag)->expected(1, -1)->allow_extra_args());
}

Flag Flags::paths(const char* flag, std::vector<std::string>& out, const char* help) {
  return values(flag, "PATH", help, [&out](const std::string& text) { out.push_back(text); });
}

bool Flags::parse(int argc, char** argv, const char* if_unknown) {
  try {
    app_->parse(argc, argv);
    return true;
  } catch (const CLI::CallForHelp&) {
    std::fputs(app_->help().c_str(), stdout);
    return false;
  } catch (const CLI::ExtrasError& error) {
    throw UsageError(fmt::format("{}; {}", error.what(), if_unknown));
  } catch (const CLI::ParseError& error) {
    throw UsageError(std::string(error.what()) + "; see --help");
  }
}

bool Flags::has(const std::string& flag) const {
  return app_->get_option_no_throw(flag) != nullptr;
}

bool Flags::was_given(const char* flag) const { return app_->count(flag) > 0; }

}  // namespace meshc::runtime
