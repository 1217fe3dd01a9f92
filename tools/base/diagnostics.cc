#include "tools/base/diagnostics.h"

#include <filesystem>
#include <fstream>

#include "llvm/Support/Regex.h"
#include "passes/generate/text.h"
#include "tools/base/files.h"

namespace meshc {
namespace {

constexpr size_t kMaxExcerptBytes = 1000;

std::string sourceLine(const std::string& file, int64_t line) {
  std::error_code error;
  // A built-in's source is named from the root of meshc's own files.
  const bool isUsers = std::filesystem::is_regular_file(file, error);
  std::ifstream in(isUsers ? std::filesystem::path(file) : sharedFolder() / file);
  std::string text;
  while (line > 0 && std::getline(in, text)) --line;
  llvm::StringRef trimmed = llvm::StringRef(text).rtrim();
  trimmed.consume_front(kByteOrderMark);
  return line == 0 && trimmed.size() <= kMaxExcerptBytes ? trimmed.str() : "";
}

/// `meshc import` gives origins in comments, each of which holds up to the next empty line.
std::string pythonOrigin(const std::string& file, int64_t line) {
  static const llvm::Regex kComment("^// [^ ]+\\.py:[0-9]+$");
  std::ifstream in(file);
  std::string origin;
  for (std::string text; line-- > 0 && std::getline(in, text);) {
    const llvm::StringRef trimmed = llvm::StringRef(text).trim();
    if (trimmed.empty() || (trimmed.starts_with("//") && kComment.match(trimmed)))
      origin = trimmed.substr(3);
  }
  return origin;
}

}  // namespace

int64_t Costs::bytes_communicated() const {
  int64_t total = 0;
  for (const Collective& call : collectives) total += call.bytes * call.count;
  return total;
}

bool Report::ok() const {
  return std::ranges::count(diagnostics, Diagnostic::Severity::error, &Diagnostic::severity) == 0;
}

Report reportOf(const std::string& name, llvm::function_ref<void(Report&)> work) {
  Report report{name};
  try {
    work(report);
  } catch (const Failure& failure) {
    report.diagnostics.push_back(failure.diagnostic);
  }
  return report;
}

Diagnostic at(const std::string& file, int64_t line, int64_t column, Diagnostic diagnostic) {
  diagnostic.file = file;
  diagnostic.line = line;
  diagnostic.column = column;
  if (line > 0) diagnostic.excerpt = sourceLine(file, line);
  return diagnostic;
}

Diagnostic at(mlir::Location location, Diagnostic diagnostic) {
  auto stack = callStack(location);
  if (stack.empty()) return diagnostic;
  const mlir::FileLineColLoc own = stack.pop_back_val();
  if (const std::string origin = pythonOrigin(own.getFilename().str(), own.getLine());
      !origin.empty())
    diagnostic.notes.push_back("that line was imported from " + origin);
  for (const mlir::FileLineColLoc inner : llvm::reverse(stack)) {
    diagnostic.notes.push_back(
        say("that line calls {0}:{1}", inner.getFilename().getValue(), inner.getLine()));
  }
  return at(own.getFilename().str(), own.getLine(), own.getColumn(), std::move(diagnostic));
}

void runPhases(mlir::ModuleOp module, Phase first, Phase last) {
  named::ProgramOp program = named::programOf(module);
  std::optional<CompileError> error = compile(program, first, last);
  if (!error) return;
  Diagnostic diagnostic{.code = "cannot-compile", .message = error->diagnostic.str()};
  if (!program.getMainFunction().getOps<named::GenerateOp>().empty())
    diagnostic.code = "cannot-generate";
  for (const mlir::Diagnostic& note : error->diagnostic.getNotes()) {
    diagnostic.notes.push_back(say("{0}, at {1}", note.str(), modelLine(note.getLocation())));
  }
  diagnostic = at(error->diagnostic.getLocation(), diagnostic);
  if (error->function && error->function != program.getMainFunction() && !program.getDecoding()) {
    diagnostic.notes.emplace_back("this is in the evaluation, whose batch --eval-batch sets");
  }
  throw Failure{diagnostic};
}

std::optional<std::string> closestName(llvm::StringRef typed, llvm::ArrayRef<std::string> names) {
  std::optional<std::string> closest;
  size_t limit = std::max<size_t>(typed.size() / 3 + 1, typed.size() > 3 ? 3 : 2);
  for (const std::string& name : names) {
    const size_t distance = typed.edit_distance_insensitive(name, true, limit);
    if (distance >= limit || distance >= name.size()) continue;
    closest = name;
    limit = distance;
    if (limit == 0) break;
  }
  return closest;
}

std::string suggest(llvm::StringRef typed, llvm::ArrayRef<std::string> names,
                    llvm::StringRef kind) {
  if (const auto closest = closestName(typed, names)) return say("did you mean '{0}'?", *closest);
  return names.empty() ? say("there are no {0}", kind)
                       : say("the {0} are: {1}", kind, llvm::join(names, ", "));
}

}  // namespace meshc
