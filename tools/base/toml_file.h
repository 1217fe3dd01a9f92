#pragma once

#define TOML_HEADER_ONLY 1
#define TOML_MAX_NESTED_VALUES 64
#include <toml++/toml.h>

#include "llvm/ADT/StringExtras.h"
#include "tools/base/diagnostics.h"
#include "tools/base/files.h"

namespace meshc {

/// A manifest or a description of hardware. Its faults are thrown as Failure, under one code.
struct TomlFile {
  std::string path, code;

  [[noreturn]] void fail(const toml::source_region& where, const std::string& message,
                         const std::vector<std::string>& notes = {}) const {
    throw Failure{at(path, where.begin.line, where.begin.column, {code, message, notes})};
  }

  toml::table parse() const {
    const std::string text = readTextFile(path, code);
    // The library bounds the nesting of values, but not that of dotted keys.
    toml::source_region where{{0, 1}};
    for (const llvm::StringRef line : llvm::split(text, '\n')) {
      ++where.begin.line;
      const llvm::StringRef keys = line.take_front(line.find_last_of("=]") + 1);
      if (!line.ltrim().starts_with("#") && keys.count('.') > kMaxNesting) {
        fail(where,
             say("this line has too many dots: the limit is {0} levels of nesting", kMaxNesting),
             {"if the dots are in its values, spread those over several lines"});
      }
    }
    try {
      return toml::parse(text);
    } catch (const toml::parse_error& error) {
      fail(error.source(), say("the {0} is not valid TOML: {1}", code, error.description()));
    }
  }
};

}  // namespace meshc
