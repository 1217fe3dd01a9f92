#include "tools/load/text_proto.h"

#include "llvm/ADT/StringExtras.h"
#include "tools/base/diagnostics.h"
#include "tools/base/files.h"

using llvm::StringRef;
using nlohmann::json;

namespace meshc {
namespace {

class TextProtoParser {
 public:
  TextProtoParser(StringRef text, const std::string& path, const char* code)
      : text(text), rest(text), path(path), code(code) {}

  /// Up to `closer`, or without one to the end of the text.
  json message(StringRef closer, int depth) {
    if (depth >= kMaxNesting) fail(say("at most {0} levels of messages", kMaxNesting));
    json fields = json::object();
    while (closer.empty() ? !next().empty() : !take(closer)) {
      if (next().empty()) fail(say("'{0}'", closer));
      json& values = fields[fieldName()];
      const bool hasColon = take(":");
      if (!take("[")) {
        values.push_back(value(hasColon, depth));
      } else if (!take("]")) {
        do values.push_back(value(hasColon, depth));
        while (take(","));
        if (!take("]")) fail("',' or ']'");
      }
      if (!take(",")) take(";");
    }
    return fields;
  }

 private:
  std::string fieldName() {
    if (!take("[")) return word("a field's name");
    // That of an extension, or the type of an Any.
    const std::string name = word("a type's name");
    if (!take("]")) fail("']'");
    return name;
  }

  json value(bool hasColon, int depth) {
    if (take("{")) return message("}", depth + 1);
    if (take("<")) return message(">", depth + 1);
    if (!hasColon) fail("':' or '{'");
    if (!startsString()) return word("a value");
    std::string joined;
    while (startsString()) joined += string();
    return joined;
  }

  std::string word(const char* what) {
    const StringRef found = next().take_while(
        [](char c) { return llvm::isAlnum(c) || StringRef("_+-./").contains(c); });
    if (found.empty()) fail(what);
    rest = rest.drop_front(found.size());
    return found.str();
  }

  bool startsString() { return next().starts_with('"') || rest.starts_with('\''); }

  std::string string() {
    const StringRef quote = rest.take_front();
    std::string result;
    for (rest = rest.drop_front(); !rest.consume_front(quote);) {
      if (rest.empty() || rest[0] == '\n' || rest[0] == '\r') fail("a closing " + quote.str());
      if (rest.consume_front("\\")) {
        result += escaped();
      } else {
        result += rest[0];
        rest = rest.drop_front();
      }
    }
    return result;
  }

  char escaped() {
    constexpr StringRef kLetters = "abfnrtv\\'\"?", kMeanings = "\a\b\f\n\r\t\v\\'\"?";
    if (const size_t i = rest.empty() ? StringRef::npos : kLetters.find(rest[0]);
        i != StringRef::npos) {
      rest = rest.drop_front();
      return kMeanings[i];
    }
    const bool isHex = rest.consume_front_insensitive("x");
    StringRef digits = rest.take_front(isHex ? 2 : 3);
    const size_t offered = digits.size();
    uint8_t byte = 0;
    if (digits.consumeInteger(isHex ? 16 : 8, byte)) fail(R"(an escape such as \n, \303 or \xC3)");
    rest = rest.drop_front(offered - digits.size());
    return static_cast<char>(byte);
  }

  /// The text after any spaces and comments.
  StringRef next() {
    while ((rest = rest.ltrim()).starts_with('#')) rest = rest.substr(rest.find_first_of("\r\n"));
    return rest;
  }

  bool take(StringRef token) {
    next();
    return rest.consume_front(token);
  }

  [[noreturn]] void fail(const std::string& expected) const {
    const StringRef before = text.drop_back(rest.size());
    const StringRef found = rest.take_front(20).take_until([](char c) { return c < ' '; });
    const std::string message =
        say("the {0} is not valid pbtxt: expected {1} {2}", code, expected,
            rest.empty() ? "before the end of the file" : say("at '{0}'", found));
    throw Failure{
        at(path, 1 + before.count('\n'), before.size() - before.rfind('\n'), {code, message})};
  }

  StringRef text, rest;
  const std::string& path;
  const char* code;
};

}  // namespace

json parseTextProto(StringRef text, const std::string& path, const char* code) {
  return TextProtoParser(text, path, code).message("", 0);
}

}  // namespace meshc
