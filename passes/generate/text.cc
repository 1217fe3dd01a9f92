#include "passes/generate/text.h"

#include <charconv>
#include <cmath>

#include "llvm/Support/Path.h"
#include "mlir/IR/BuiltinAttributes.h"

using namespace mlir;

namespace meshc {
namespace {

template <class Float>
std::string literal(Float value, StringRef suffix) {
  if (std::isnan(value)) return "NAN";
  if (std::isinf(value)) return value < 0 ? "-INFINITY" : "INFINITY";
  char digits[32];
  const std::string text(digits, std::to_chars(digits, std::end(digits), value).ptr);
  return text + (text.find_first_of(".e") == std::string::npos ? ".0" : "") + suffix.str();
}

}  // namespace

std::string quoted(StringRef text) {
  std::string result;
  llvm::raw_string_ostream out(result);
  out << '"';
  out.write_escaped(text) << '"';
  return result;
}

std::string commentSafe(StringRef text) {
  std::string result = text.str();
  // A backslash would continue the comment on the next line.
  std::ranges::replace_if(result, [](char c) { return !llvm::isPrint(c) || c == '\\'; }, '_');
  return result;
}

std::string floatLiteral(float value) { return literal(value, "f"); }
std::string doubleLiteral(double value) { return literal(value, ""); }

StringRef typeName(Type type) {
  if (type.isF32()) return "float";
  if (type.isFloat()) return type.isBF16() ? "bf16" : "f16";
  if (type.isInteger(1)) return "bool";
  if (type.isInteger(8)) return "uint8_t";
  return type.isInteger(32) ? "int32_t" : "int64_t";
}

SmallVector<FileLineColLoc> callStack(Location location) {
  SmallVector<FileLineColLoc> stack;
  location->walk([&](Location part) {
    if (const auto place = dyn_cast<FileLineColLoc>(part)) stack.push_back(place);
    return WalkResult::advance();
  });
  return stack;
}

std::string modelLine(Location location) {
  const auto stack = callStack(location);
  if (stack.empty()) return "";
  return llvm::formatv("{0}:{1}", llvm::sys::path::filename(stack.back().getFilename()),
                       stack.back().getLine());
}

void CodeWriter::close(StringRef end) {
  --depth;
  write(end);
}

void CodeWriter::write(StringRef code) {
  if (!code.empty()) text.append(2 * static_cast<size_t>(depth), ' ').append(code);
  text += '\n';
}

}  // namespace meshc
