#include "tools/build/build.h"

#include <iostream>

#include "llvm/ADT/StringExtras.h"
#include "tools/base/output.h"
#include "tools/base/text.h"
#include "tools/build/free_settings.h"
#include "tools/build/library_header.h"
#include "tools/check/check.h"
#include "tools/check/functions.h"
#include "tools/toolchain/depfile.h"
#include "tools/toolchain/executable.h"

namespace fs = std::filesystem;

namespace meshc {
namespace {

/// The phase that `--emit` names, if it names one.
std::optional<Phase> emittedPhase(const Options& options) {
  const auto* found = llvm::find(kPhaseNames, options.emit);
  if (found != kPhaseNames.end()) return static_cast<Phase>(found - kPhaseNames.begin());
  if (options.emit != "exe" && options.emit != "library" && options.emit != "bundle") {
    throw std::invalid_argument(
        say("--emit takes exe, library, bundle or a phase: {0}", llvm::join(kPhaseNames, ", ")));
  }
  if (options.output.empty()) throw std::invalid_argument("build needs -o, the path of its result");
  if (options.emit == "bundle" && options.target != "cuda")
    throw std::invalid_argument("--emit bundle needs --target cuda");
  return std::nullopt;
}

std::string printIr(mlir::ModuleOp module) {
  std::string text;
  llvm::raw_string_ostream out(text);
  module.print(out);
  return text;
}

void writeBundle(mlir::ModuleOp module, const CodeTarget& target, const fs::path& folder) {
  fs::create_directory(folder);
  writeFile(folder / "program.cu", printProgram(module, target));
  writeFile(folder / "arch.cmake",
            say("set(CMAKE_CUDA_ARCHITECTURES {0})\n", target.arch.substr(3)));
  fs::copy_file(sharedFolder() / "runtime/engine/cuda/bundle.cmake", folder / "CMakeLists.txt");
  for (const char* part : {"kernels", "runtime", "third_party"}) {
    fs::copy(sharedFolder() / part, folder / part, fs::copy_options::recursive);
  }
  for (const char* part : {"kernels/cpu", "runtime/engine/cpu"}) fs::remove_all(folder / part);
}

/// An earlier bundle keeps whatever the user has added to it, such as a build folder.
void publish(const fs::path& staged, const fs::path& output) {
  if (!fs::is_directory(output)) return fs::rename(staged, output);
  for (const fs::path& part : std::vector<fs::path>(fs::directory_iterator(staged), {})) {
    fs::remove_all(output / part.filename());
    fs::rename(part, output / part.filename());
  }
}

void build(ModelSources& sources, const Options& options, Report& report) {
  const std::optional<Phase> phase = emittedPhase(options);
  ModelSource& source = sources.get(options.model);
  const std::vector<std::string> inputs = inputFiles(options, source);
  const fs::path output = options.output.empty() ? ""
                                                 : checkedOutput("-o", options.output, inputs,
                                                                 options.emit == "bundle");
  if (!output.empty()) const ScratchFolder provesWritable(output.parent_path());
  std::optional<LibraryHeader> header;
  if (options.emit == "library") header.emplace(output);
  if (!options.depfile.empty()) {
    const fs::path depfile = checkedOutput("--depfile", options.depfile, inputs);
    if (depfile == output || (header && depfile == header->path))
      throw std::invalid_argument("--depfile and -o name one file");
    writeFile(depfile, makeRule(options.output, inputs));
  }

  const Validation validation = diagnose(source, options, report);
  if (!validation.ok()) return;
  // An early phase is worth seeing even if a later one fails.
  const bool isEarly = phase && *phase < Phase::Schedule;
  const auto module = isEarly ? compileProgram(validation, options, *phase)
                              : compileAndMeasure(validation, options, report);
  if (!report.ok()) return;
  if (!phase) eraseFreeSettings(*module, source, options);

  const std::string text = !phase                      ? ""
                           : *phase == Phase::Generate ? printProgram(*module, *makeTarget(options))
                                                       : printIr(*module);
  if (output.empty()) return void(std::cout << text);
  // Beside the output, so that the result can be renamed there.
  const ScratchFolder staging(output.parent_path());
  const std::string staged = staging / "result";
  if (phase) {
    writeFile(staged, text);
  } else if (options.emit == "bundle") {
    writeBundle(*module, *makeTarget(options), staged);
  } else {
    writeExecutable(*module, options, staged, header ? header->prefix : "");
  }
  if (header) {
    writeFile(staging / "header", header->text());
    publish(staging / "header", header->path);
  }
  publish(staged, output);
}

}  // namespace

void buildModel(ModelSources& sources, const Options& options, Report& report) {
  writeOutput(options, [&] { build(sources, options, report); });
}

}  // namespace meshc
