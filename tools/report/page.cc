#include "tools/report/page.h"

#include "llvm/ADT/StringExtras.h"
#include "tools/base/files.h"

namespace meshc {
namespace {

std::string readPart(llvm::StringRef name) {
  return readTextFile(sharedFolder() / "report" / name.str(), "file");
}

/// Without a '<', no string can end the script element or open a comment in it.
std::string scriptSafe(const nlohmann::json& data) {
  const std::string text = data.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  return llvm::join(llvm::to_vector(llvm::split(text, '<')), "\\u003c");
}

}  // namespace

std::string pageWith(const nlohmann::json& data) {
  const std::string frame = readPart("page.html");
  std::string page;
  for (llvm::StringRef rest = frame; !rest.empty();) {
    const auto [text, marked] = rest.split("{{");
    const auto [name, after] = marked.split("}}");
    page += text;
    if (!name.empty()) page += name == "data" ? scriptSafe(data) : readPart(name);
    rest = after;
  }
  return page;
}

}  // namespace meshc
