#include "tools/load/json_text.h"

#include <set>

#include "tools/base/diagnostics.h"
#include "tools/base/files.h"

using nlohmann::json;

namespace meshc {

json parseJson(const std::string& text, const std::string& path, const char* code,
               JsonComments comments) {
  auto fail = [&](const std::string& message) {
    return Failure{{.code = code, .message = message, .file = path}};
  };
  std::set<std::string> keys;
  auto inspect = [&](int depth, json::parse_event_t event, const json& parsed) {
    const bool opens =
        event == json::parse_event_t::object_start || event == json::parse_event_t::array_start;
    if (opens && depth >= kMaxNesting)
      throw fail(say("{0} nests deeper than the limit of {1} levels", path, kMaxNesting));
    if (event == json::parse_event_t::key && depth == 1 && !keys.insert(parsed).second) {
      throw fail(say("{0} has the key {1} twice; keep one", path, parsed.dump()));
    }
    return false;
  };
  auto messageOf = [&](const json::exception& error) {
    return say("the {0} is not valid JSON: {1}", code,
               llvm::StringRef(error.what()).split("] ").second);
  };
  const bool skipsComments = comments == JsonComments::allowed;
  try {
    // A parser that both calls back and keeps values is quadratic in their number.
    std::ignore = json::parse(text, inspect, true, skipsComments);
    return json::parse(text, nullptr, true, skipsComments);
  } catch (const json::parse_error& error) {
    const llvm::StringRef before = llvm::StringRef(text).take_front(error.byte - 1);
    throw Failure{at(path, 1 + before.count('\n'), before.size() - before.rfind('\n'),
                     {code, messageOf(error)})};
  } catch (const json::exception& error) {
    throw fail(messageOf(error));
  }
}

}  // namespace meshc
