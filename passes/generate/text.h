// Pieces of generated C++.
#pragma once

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"
#include "mlir/IR/Location.h"
#include "mlir/IR/Types.h"

namespace meshc {

/// A string literal that holds exactly `text`, whatever is in it.
std::string quoted(llvm::StringRef text);
/// `text` as it can stand in a line comment.
std::string commentSafe(llvm::StringRef text);
/// The shortest literal that reads back as `value`.
std::string floatLiteral(float value);
std::string doubleLiteral(double value);
/// The C++ type of a scalar.
llvm::StringRef typeName(mlir::Type type);

/// The places of `location`, from the innermost call to the model's own line.
llvm::SmallVector<mlir::FileLineColLoc> callStack(mlir::Location location);
/// As in `model.cc:12`.
std::string modelLine(mlir::Location location);

template <class Range, class Format>
std::string commaSeparated(Range&& items, Format format) {
  std::string text;
  llvm::raw_string_ostream out(text);
  llvm::interleaveComma(items, out, [&](const auto& item) { out << format(item); });
  return text;
}

template <class Range>
std::string braced(Range&& items) {
  return "{" + commaSeparated(items, [](const auto& item) { return item; }) + "}";
}

/// Lines of code, indented by their braces.
class CodeWriter {
 public:
  template <class... Arguments>
  void line(const char* format, Arguments&&... arguments) {
    write(llvm::formatv(format, std::forward<Arguments>(arguments)...).str());
  }
  /// A line that ends with an opening brace.
  template <class... Arguments>
  void open(const char* format, Arguments&&... arguments) {
    write(llvm::formatv(format, std::forward<Arguments>(arguments)...).str() + " {");
    ++depth;
  }
  void close(llvm::StringRef end = "}");
  void write(llvm::StringRef code);

  std::string text;

 private:
  int depth = 0;
};

}  // namespace meshc
