#include "tools/driver/build.h"

#include <fstream>
#include <iostream>

#include "passes/generate/cpu_target.h"
#include "passes/generate/cuda_target.h"
#include "tools/driver/check.h"
#include "tools/driver/depfile.h"
#include "tools/driver/diagnostics.h"
#include "tools/estimate/hardware.h"

namespace fs = std::filesystem;

namespace meshc {
namespace {

/// The phase that `--emit` names, if it names one.
std::optional<Phase> emittedPhase(const Options& options) {
  const auto* found = llvm::find(kPhaseNames, options.emit);
  if (found != kPhaseNames.end()) return static_cast<Phase>(found - kPhaseNames.begin());
  if (options.emit != "exe" && options.emit != "bundle") {
    throw std::invalid_argument(
        say("--emit takes exe, bundle or a phase: {0}", llvm::join(kPhaseNames, ", ")));
  }
  if (options.output.empty()) throw std::invalid_argument("build needs -o, the path of its result");
  if (options.emit == "bundle" && options.target != "cuda")
    throw std::invalid_argument("--emit bundle needs --target cuda");
  return std::nullopt;
}

bool isBundle(const fs::path& folder) {
  std::string firstLine;
  std::getline(std::ifstream(folder / "program.cu"), firstLine);
  return firstLine.starts_with(kGeneratedMark) && fs::exists(folder / "arch.cmake");
}

std::string printIr(mlir::ModuleOp module) {
  std::string text;
  llvm::raw_string_ostream out(text);
  module.print(out);
  return text;
}

std::string emitPhase(ModelSource& source, const Validation& validation, const Options& options,
                      Phase phase) {
  const mlir::OwningOpRef<mlir::ModuleOp> module = source.record(options);
  validation.applyTo(*module);
  compile(*module, Phase::Differentiate, phase);
  return phase == Phase::Generate ? printProgram(*module, *makeTarget(options)) : printIr(*module);
}

void writeBundle(mlir::ModuleOp module, const CodeTarget& target, const fs::path& folder) {
  fs::create_directory(folder);
  writeFile(folder / "program.cu", printProgram(module, target));
  writeFile(folder / "arch.cmake",
            say("set(CMAKE_CUDA_ARCHITECTURES {0})\n", target.arch.substr(3)));
  fs::copy_file(sharedFolder() / "runtime/cuda/bundle.cmake", folder / "CMakeLists.txt");
  for (const char* part : {"kernels", "runtime", "third_party"}) {
    fs::copy(sharedFolder() / part, folder / part, fs::copy_options::recursive);
    fs::remove_all(folder / part / "cpu");
  }
}

/// An earlier bundle keeps whatever the user has added to it, such as a build folder.
void publish(const fs::path& staged, const fs::path& output) {
  if (!fs::is_directory(output)) return fs::rename(staged, output);
  for (const fs::path& part : std::vector<fs::path>(fs::directory_iterator(staged), {})) {
    fs::remove_all(output / part.filename());
    fs::rename(part, output / part.filename());
  }
}

void build(const Options& options, Report& report) {
  const std::optional<Phase> phase = emittedPhase(options);
  const auto target = makeTarget(options);
  ModelSource source(options.model);
  const std::vector<std::string> inputs = inputFiles(options, source);
  const fs::path output = options.output.empty() ? ""
                                                 : checkedOutput("-o", options.output, inputs,
                                                                 options.emit == "bundle");
  if (!output.empty()) const ScratchFolder provesWritable(output.parent_path());
  if (!options.depfile.empty()) {
    const fs::path depfile = checkedOutput("--depfile", options.depfile, inputs);
    if (depfile == output) throw std::invalid_argument("--depfile and -o name one file");
    writeFile(depfile, makeRule(options.output, inputs));
  }

  const Validation validation = diagnose(source, options, report);
  if (!validation.ok()) return;
  // An early phase is worth seeing even if a later one fails.
  const bool isEarly = phase && *phase < Phase::Schedule;
  const auto module = isEarly ? nullptr : compileAndMeasure(validation, options, report);
  if (!report.ok()) return;

  const std::string text = phase ? emitPhase(source, validation, options, *phase) : "";
  if (output.empty()) return void(std::cout << text);
  // Beside the output, so that the result can be renamed there.
  const ScratchFolder staging(output.parent_path());
  const std::string staged = staging / "result";
  if (phase) {
    writeFile(staged, text);
  } else if (options.emit == "bundle") {
    writeBundle(*module, *target, staged);
  } else {
    writeExecutable(*module, options, staged);
  }
  publish(staged, output);
}

}  // namespace

std::vector<std::string> inputFiles(const Options& options, const ModelSource& source) {
  std::vector<std::string> inputs = source.sourceFiles();
  llvm::append_range(inputs, ownLibraries());
  if (!options.config.empty()) inputs.push_back(options.config);
  if (options.hardware && !isBuiltInHardware(*options.hardware))
    inputs.push_back(*options.hardware);
  return inputs;
}

fs::path checkedOutput(const char* option, const std::string& given,
                       const std::vector<std::string>& inputs, bool isFolder) {
  fs::path output = fs::weakly_canonical(fs::absolute(given));
  if (!output.has_filename()) output = output.parent_path();
  if (!fs::exists(output)) return output;
  auto refuse = [&](const std::string& reason) {
    throw Failure{
        {"file", say("cannot write {0}: {1}; give {2} another path", given, reason, option)}};
  };
  for (const std::string& input : inputs) {
    std::error_code missing;
    if (fs::equivalent(input, output, missing)) refuse("it is an input");
    if (fs::canonical(input, missing).string().starts_with((output / "").string()))
      refuse("it holds the input " + input);
  }
  if (!isFolder) {
    if (!fs::is_regular_file(output)) refuse("it is not a regular file");
  } else if (!fs::is_directory(output) || !(fs::is_empty(output) || isBundle(output))) {
    refuse("it exists, and is neither an empty folder nor a bundle");
  }
  return output;
}

std::unique_ptr<CodeTarget> makeTarget(const Options& options) {
  if (options.target == "cpu") return std::make_unique<CpuTarget>(options.arch);
  return std::make_unique<CudaTarget>(options.arch);
}

void writeExecutable(mlir::ModuleOp module, const Options& options, const std::string& path) {
  const ScratchFolder scratch;
  if (options.target == "cuda") {
    const auto target = makeTarget(options);
    writeFile(scratch / "program.cu", printProgram(module, *target));
    return linkCudaProgram(scratch / "program.cu", target->arch, path);
  }
  const CpuTarget target(options.arch);
  writeFile(scratch / "program.cc", printProgram(module, target));
  llvm::SmallString<0> object;
  llvm::raw_svector_ostream out(object);
  if (failed(target.compileKernels(module, out)))
    throw std::logic_error("the kernels do not compile");
  writeFile(scratch / "kernels.o", object.str());
  linkCpuProgram(scratch / "program.cc", scratch / "kernels.o", path);
}

Report writeOutput(const Options& options, llvm::function_ref<void(Report&)> write) {
  Report report{options.model};
  try {
    write(report);
  } catch (const Failure& failure) {
    report.diagnostics.push_back(failure.diagnostic);
  } catch (const fs::filesystem_error& error) {
    report.diagnostics.push_back(
        {"file", say("cannot write {0}: {1}", options.output, error.code().message())});
  }
  return report;
}

Report buildModel(const Options& options) {
  return writeOutput(options, [&](Report& report) { build(options, report); });
}

}  // namespace meshc
