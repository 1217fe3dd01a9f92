#include "passes/generate/library_calls.h"

#include "passes/generate/pointers.h"
#include "passes/generate/record.h"

using namespace mlir;
using namespace meshc::named;
using llvm::formatv;

namespace meshc {
namespace {

struct ArgumentPrinter {
  std::string operator()(bool flag) const { return flag ? "true" : "false"; }
  std::string operator()(int64_t number) const { return std::to_string(number); }
  std::string operator()(float number) const { return floatLiteral(number); }
  std::string operator()(Enumerator value) const { return (value.type + "::" + value.name).str(); }
  std::string operator()(const SmallVector<int64_t>& numbers) const { return braced(numbers); }
  std::string operator()(const Pointer& to) const {
    if (!to.tensor) return "nullptr";
    return pointer(to.tensor) + (to.skipped == 0 ? "" : " + " + std::to_string(to.skipped));
  }
  std::string operator()(const Fields& fields) const {
    Record record;
    for (const auto& [name, value] : fields) {
      const std::string text = std::visit(*this, value);
      if (!llvm::is_contained({"0", "false", "nullptr"}, text)) record.code(name, text);
    }
    return record.str();
  }
};

}  // namespace

void printLibraryCall(const Call& call, const CodeTarget& target, Description& description,
                      CodeWriter& out) {
  const ArgumentPrinter print;
  std::string kind;
  if (call.specialization && target.specializesCalls()) {
    const auto& [element, kindType, fields, selfCheck] = *call.specialization;
    // GCC 12 leaves omitted fields out of a symbol's name, and so would merge different kinds.
    Record all;
    for (const auto& [name, value] : fields) all.code(name, std::visit(print, value));
    kind = formatv("<{0}, {1}{2}>", typeName(element), kindType, all.str());
    description.selfChecks.insert(selfCheck.str() + kind);
  }
  std::string shape = print(call.shape);
  if (!call.list.empty()) shape = std::to_string(description.positionIn(call.list, shape));
  out.line("device.{0}{1}({2}, {3});", call.kernel, kind, shape,
           commaSeparated(call.arguments,
                          [&](const Argument& argument) { return std::visit(print, argument); }));
}

}  // namespace meshc
