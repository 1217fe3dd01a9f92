#include "tools/driver/diagnostics.h"

#include <filesystem>
#include <fstream>

#include "llvm/Support/ConvertUTF.h"
#include "passes/generate/text.h"
#include "runtime/files/lfs.h"
#include "tools/driver/toolchain.h"

namespace meshc {
namespace {

constexpr size_t kMaxTextBytes = size_t{16} << 20, kMaxExcerptBytes = 1000;
constexpr llvm::StringRef kByteOrderMark = "\xEF\xBB\xBF";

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

}  // namespace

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
  for (const mlir::FileLineColLoc inner : llvm::reverse(stack)) {
    diagnostic.notes.push_back(
        say("that line calls {0}:{1}", inner.getFilename().getValue(), inner.getLine()));
  }
  return at(own.getFilename().str(), own.getLine(), own.getColumn(), std::move(diagnostic));
}

void compile(mlir::ModuleOp module, Phase first, Phase last) {
  std::vector<Diagnostic> errors;
  const mlir::ScopedDiagnosticHandler collect(module.getContext(), [&](mlir::Diagnostic& error) {
    Diagnostic diagnostic{"cannot-compile", error.str()};
    for (const mlir::Diagnostic& note : error.getNotes()) {
      diagnostic.notes.push_back(say("{0}, at {1}", note.str(), modelLine(note.getLocation())));
    }
    errors.push_back(at(error.getLocation(), diagnostic));
  });
  if (failed(runPhases(module, first, last))) throw Failure{errors.at(0)};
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

std::string describeBytes(int64_t bytes) {
  if (bytes < 1024) return say("{0} B", bytes);
  static constexpr const char* kUnits[] = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  const unsigned power = llvm::Log2_64(bytes) / 10;
  return say("{0:F2} {1}", std::ldexp(bytes, -10 * static_cast<int>(power)), kUnits[power - 1]);
}

std::string describeSeconds(double seconds) {
  if (seconds >= 1 || seconds == 0) return say("{0:F2} s", seconds);
  return seconds >= 1e-3 ? say("{0:F2} ms", seconds * 1e3) : say("{0:F2} us", seconds * 1e6);
}

std::string readTextFile(const std::string& path, const std::string& code) {
  auto fail = [&](const std::string& message) {
    throw Failure{{.code = code, .message = message, .file = path}};
  };
  std::ifstream in(path, std::ios::binary);
  std::string text;
  char chunk[1 << 16];
  while (text.size() <= kMaxTextBytes && in.read(chunk, sizeof chunk).gcount() > 0)
    text.append(chunk, in.gcount());
  if (!in.is_open() || in.bad()) fail(say("cannot read {0}: {1}", path, std::strerror(errno)));
  if (text.size() > kMaxTextBytes)
    fail(say("{0} is over the limit of 16 MiB for a {1}", path, code));
  if (runtime::is_lfs_pointer(text)) fail(runtime::describe_lfs_pointer(path));
  if (llvm::hasUTF16ByteOrderMark(llvm::ArrayRef(text.data(), text.size()))) {
    fail(say("{0} is encoded as UTF-16; save it as UTF-8", path));
  }
  return text.starts_with(kByteOrderMark) ? text.substr(kByteOrderMark.size()) : text;
}

}  // namespace meshc
