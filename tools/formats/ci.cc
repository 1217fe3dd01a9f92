// JUnit's XML, and GitHub's workflow commands.

#include "llvm/ADT/StringExtras.h"
#include "tools/base/text.h"
#include "tools/formats/formats.h"

namespace meshc {
namespace {

/// `text` must be printable, but for line ends.
std::string xmlText(llvm::StringRef text) {
  std::string result;
  llvm::raw_string_ostream out(result);
  while (!text.empty()) {
    // XML has no way to write U+FFFE or U+FFFF.
    if (text.consume_front("\xEF\xBF\xBE") || text.consume_front("\xEF\xBF\xBF")) {
      out << '?';
      continue;
    }
    llvm::printHTMLEscaped(text.take_front(), out);
    text = text.drop_front();
  }
  return result;
}

std::string percentEscaped(llvm::StringRef text, llvm::StringRef special) {
  std::string result;
  for (const char c : text) {
    result += special.contains(c) ? "%" + llvm::toHex(llvm::StringRef(&c, 1)) : std::string(1, c);
  }
  return result;
}

}  // namespace

std::string formatJunit(const std::vector<Report>& reports) {
  const auto failures = llvm::count_if(reports, [](const Report& report) { return !report.ok(); });
  const std::string counts =
      say(R"(name="meshc check" tests="{0}" failures="{1}" errors="0")", reports.size(), failures);
  std::string xml = say(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {0}>\n  <testsuite {0}>\n", counts);
  for (const Report& report : reports) {
    xml +=
        say("    <testcase classname=\"meshc\" name=\"{0}\">\n", xmlText(printable(report.name)));
    std::string details;
    for (const Diagnostic& d : report.diagnostics) {
      const std::string place = d.file.empty() ? "" : say("{0}:{1}: ", printable(d.file), d.line);
      details += say("{0}{1}[{2}]: {3}\n", place, severityName(d), d.code, fullMessage(d));
    }
    const auto first =
        std::ranges::find(report.diagnostics, Diagnostic::Severity::error, &Diagnostic::severity);
    if (first != report.diagnostics.end()) {
      xml += say("      <failure type=\"{0}\" message=\"{1}\">{2}</failure>\n", first->code,
                 xmlText(printable(first->message)), xmlText(details));
    } else if (!details.empty()) {
      xml += say("      <system-err>{0}</system-err>\n", xmlText(details));
    }
    xml += "    </testcase>\n";
  }
  return xml + "  </testsuite>\n</testsuites>\n";
}

std::string formatGithub(const std::vector<Report>& reports) {
  auto property = [](const std::string& text) { return percentEscaped(printable(text), "%:,"); };
  std::string text;
  for (const Report& report : reports) {
    for (const Diagnostic& d : report.diagnostics) {
      text += say("::{0} ", severityName(d));
      if (!d.file.empty()) text += say("file={0},", property(d.file));
      if (d.line > 0) text += say("line={0},col={1},", d.line, std::max<int64_t>(d.column, 1));
      text += say("title={0}::{1}\n", property(report.name + ": " + d.code),
                  percentEscaped(fullMessage(d), "%\n"));
    }
  }
  return text;
}

}  // namespace meshc
