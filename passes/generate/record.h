#pragma once

#include <cmath>
#include <concepts>
#include <utility>

#include "passes/generate/text.h"

namespace meshc {

/// A designated initializer, `{.field = value, ...}`, which leaves out what has its default value.
/// Fields must be given in the order of their declaration.
class Record {
 public:
  /// `source` is C++. Empty braces are left out.
  Record& code(llvm::StringRef field, const std::string& source) {
    if (source != "{}") fields.push_back(("." + field + " = " + source).str());
    return *this;
  }
  Record& record(llvm::StringRef field, const Record& value) { return code(field, value.str()); }
  /// Of numbers, or of strings of C++.
  template <class Range>
  Record& list(llvm::StringRef field, Range&& items) {
    return code(field, braced(items));
  }
  Record& enumerator(llvm::StringRef field, llvm::StringRef type, llvm::StringRef name) {
    return code(field, (type + "::" + name).str());
  }
  Record& text(llvm::StringRef field, llvm::StringRef value) {
    return value.empty() ? *this : code(field, meshc::quoted(value));
  }
  Record& flag(llvm::StringRef field, bool value) { return value ? code(field, "true") : *this; }
  template <std::integral Integer>
  Record& integer(llvm::StringRef field, Integer value, int64_t byDefault = 0) {
    return std::cmp_equal(value, byDefault) ? *this : code(field, std::to_string(value));
  }
  Record& real(llvm::StringRef field, float value) {
    return isDefault(value) ? *this : code(field, floatLiteral(value));
  }
  Record& real(llvm::StringRef field, double value) {
    return isDefault(value) ? *this : code(field, doubleLiteral(value));
  }

  std::string str() const { return braced(fields); }

 private:
  static bool isDefault(double value) { return value == 0 && !std::signbit(value); }

  llvm::SmallVector<std::string> fields;
};

}  // namespace meshc
