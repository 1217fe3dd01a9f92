#include "tools/load/model_source.h"

#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "ir/dialects.h"
#include "ir/named/examples.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Errno.h"
#include "mlir/AsmParser/AsmParser.h"
#include "mlir/Bytecode/BytecodeWriter.h"
#include "mlir/Parser/Parser.h"
#include "tools/base/diagnostics.h"
#include "tools/load/exported_model.h"
#include "tools/load/settings.h"
#include "tools/toolchain/toolchain.h"

using mlir::ModuleOp;
using mlir::OwningOpRef;

namespace meshc {
namespace {

constexpr llvm::StringLiteral kError = "meshc.error", kUsageError = "meshc.usage_error";

std::vector<const ModelDefinition*> definedSince(const ModelDefinition* earlier) {
  std::vector<const ModelDefinition*> definitions;
  for (const ModelDefinition* d = lastDefinedModel(); d != earlier; d = d->previous)
    definitions.push_back(d);
  return definitions;
}

std::vector<std::string> namesOf(llvm::ArrayRef<const ModelDefinition*> definitions) {
  std::vector<std::string> names;
  for (const ModelDefinition* definition : definitions) names.emplace_back(definition->name);
  return names;
}

const ModelDefinition* findLinked(const std::string& name) {
  for (const ModelDefinition* definition : definedSince(nullptr)) {
    if (definition->name == name) return definition;
  }
  return nullptr;
}

const ModelDefinition& load(const std::string& library) {
  const ModelDefinition* earlier = lastDefinedModel();
  if (dlopen(library.c_str(), RTLD_NOW) == nullptr) {
    throw std::runtime_error(
        say("cannot load the model: {0}", llvm::StringRef(dlerror()).split(": ").second));
  }
  const auto added = definedSince(earlier);
  if (added.size() == 1) return *added[0];
  throw std::runtime_error(
      added.empty() ? "the file defines no model; write MESHC_MODEL(name, Model& m) { ... }"
                    : "the file defines several models (" + llvm::join(namesOf(added), ", ") +
                          "); give each a file of its own");
}

/// An error comes back as an empty module, which can cross to another process.
OwningOpRef<ModuleOp> tryRecord(mlir::MLIRContext& context, const std::string& path,
                                llvm::function_ref<const ModelDefinition&()> find,
                                const Settings& settings) {
  mlir::Location location = mlir::FileLineColLoc::get(&context, path, 0, 0);
  std::string message, prefix;
  llvm::StringRef kind = kError;
  try {
    const ModelDefinition& definition = find();
    location = mlir::FileLineColLoc::get(&context, definition.where.file_name(),
                                         definition.where.line(), 1);
    prefix = "the model threw an exception: ";
    return recordModel(context, definition, settings);
  } catch (const ModelError& error) {
    location = error.location;
    if (error.isUsage) kind = kUsageError;
    message = error.what();
  } catch (const std::exception& error) {
    message = prefix + error.what();
  } catch (...) {
    message = "the model threw something that is not a std::exception";
  }
  OwningOpRef<ModuleOp> module = ModuleOp::create(location);
  (*module)->setAttr(kind, mlir::StringAttr::get(&context, message));
  return module;
}

}  // namespace

ModelSource::ModelSource(const std::string& model)
    : context(programDialects(), mlir::MLIRContext::Threading::DISABLED),
      path(model),
      linked(findLinked(model)) {
  if (linked != nullptr) return;
  std::error_code error;
  if (const auto config = std::filesystem::path(path) / "config.json";
      std::filesystem::exists(config, error)) {
    files = {ownConfig = config};
    linked = findLinked(builtInFor(ownConfig));
    return;
  }
  if (!std::filesystem::is_regular_file(path, error)) {
    throw Failure{
        {"file",
         say(std::filesystem::is_directory(path, error)
                 ? "the folder '{0}' has no config.json"
                 : "'{0}' is neither a file nor a built-in model",
             path),
         {suggest(path, namesOf(definedSince(nullptr)), "built-in models"),
          say("the example models are in {0}", (sharedFolder() / "models/examples").string())}}};
  }
  scratch = std::make_unique<ScratchFolder>();
  if (isExportedProgram(path)) {
    writeFile(*scratch / "model.cc", sourceOfExported(path));
    compileModel(*scratch / "model.cc", *scratch / "model.so");
    files = {path};
    return;
  }
  // The C++ compiler would report UTF-16 as stray bytes.
  readTextFile(path, "file");
  files = compileModel(path, *scratch / "model.so");
}

bool ModelSource::isLinkedIn(const std::string& name) { return findLinked(name) != nullptr; }

OwningOpRef<ModuleOp> ModelSource::record(const Options& options, ModelFunction function) {
  Options configured = options;
  if (options.config.empty()) configured.config = ownConfig;
  Settings settings = readSettings(configured);
  settings.function = function;
  OwningOpRef<ModuleOp> module =
      linked == nullptr ? recordInChild(settings)
                        : tryRecord(context, path, [&]() -> auto& { return *linked; }, settings);
  if (const auto error = (*module)->getAttrOfType<mlir::StringAttr>(kUsageError))
    throw std::invalid_argument(error.str());
  if (const auto error = (*module)->getAttrOfType<mlir::StringAttr>(kError)) {
    const auto [message, note] = error.getValue().split('\n');
    Diagnostic diagnostic{"model-error", message.str()};
    if (!note.empty()) diagnostic.notes.push_back(note.str());
    throw Failure{at(module->getLoc(), diagnostic)};
  }
  named::ProgramOp program = named::programOf(*module);
  program.setTargetAttr(capabilitiesOf(options.target, &context));
  program.setPrecision(named::symbolizePrecision(options.precision));
  program.setInterleave(options.interleave);
  // The first two stages of ZeRO shard what only training has.
  if (function == ModelFunction::step || options.zero == 3) program.setZero(options.zero);
  if (function == ModelFunction::step) {
    program.setReducePrecision(named::symbolizePrecision(options.reducePrecision));
    program.setRecompute(named::symbolizeRecompute(options.recompute));
    program.getMainFunction().setMicrobatches(options.microbatches);
  }
  return module;
}

/// The user's code may crash, exit or print, and none of that may take the report with it.
OwningOpRef<ModuleOp> ModelSource::recordInChild(const Settings& settings) {
  const std::string result = *scratch / "program.mlirbc";
  std::filesystem::remove(result);
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child < 0) throw std::system_error(errno, std::generic_category(), "cannot start the model");
  if (child == 0) {
    dup2(STDERR_FILENO, STDOUT_FILENO);
    const auto module =
        tryRecord(context, path, [&]() -> auto& { return load(*scratch / "model.so"); }, settings);
    std::error_code error;
    llvm::raw_fd_ostream out(result, error);
    const bool written = !error && succeeded(mlir::writeBytecodeToFile(*module, out));
    out.close();
    std::fflush(nullptr);
    _exit(written && !out.has_error() ? 0 : 1);
  }
  int status = 0;
  llvm::sys::RetryAfterSignal(-1, waitpid, child, &status, 0);
  if (status != 0 || !std::filesystem::exists(result)) {
    throw Failure{{.code = "model-crash",
                   .message = WIFSIGNALED(status)
                                  ? say("the model crashed: {0}", strsignal(WTERMSIG(status)))
                                  : say("the model exited with status {0} before it was built",
                                        WEXITSTATUS(status)),
                   .notes = {"the fault is in the model's own C++; look for a null pointer, an "
                             "index out of range or endless recursion"},
                   .file = path}};
  }
  OwningOpRef<ModuleOp> module =
      mlir::parseSourceFile<ModuleOp>(result, mlir::ParserConfig(&context));
  if (!module) throw std::logic_error("the model built an invalid program");
  return module;
}

ModuleOp ModelSource::kept(const Options& options, ModelFunction function, Phase phase) {
  Arguments key = options.set;
  for (const Arguments* list : {&options.features, &options.freeze, &options.lrScale,
                                &options.decayScale, &options.loraTargets}) {
    key.push_back(std::to_string(list->size()));
    llvm::append_range(key, *list);
  }
  key.push_back(say("{0} {1} {2:e17} {3:e17}", options.pack, options.lora, options.loraAlpha,
                    options.loraDropout));
  key.emplace_back(kFunctionNames[static_cast<size_t>(function)]);
  key.emplace_back(kPhaseNames[static_cast<size_t>(phase)]);
  key.insert(key.end(), {options.config, options.schema, options.optimizer, options.precision,
                         options.reducePrecision, options.target, options.source, options.recompute,
                         say("{0} {1} {2} {3}", options.microbatches, options.interleave,
                             options.zero, options.beams)});
  OwningOpRef<ModuleOp>& module = programs[key];
  if (!module) {
    OwningOpRef<ModuleOp> made = record(options, function);
    if (phase != Phase::Build) runPhases(*made, Phase::Decode, phase);
    module = std::move(made);
  }
  return *module;
}

ModuleOp ModelSource::main(const Options& options, Phase phase) {
  if (options.trains()) return kept(options, ModelFunction::step, phase);
  const ModelFunction function = inferenceFor(options);
  return kept(options.evalBatch ? withEvalBatch(options, function) : options, function, phase);
}

Options ModelSource::withEvalBatch(const Options& options, ModelFunction function) {
  const std::string flag = options.originOf("eval-batch");
  const int64_t rows = options.evalBatch.value_or(1);
  named::FunctionOp own = named::mainFunctionOf(recorded(options, function));
  auto refuse = [&](const std::string& message, const std::string& remedy) {
    throw Failure{at(own.getLoc(), {"evaluation", message, {remedy}})};
  };
  const named::Dims examples = named::exampleDims(own);
  if (examples.empty())
    refuse("no input has the dimension batch, so there is nothing to evaluate", "drop " + flag);
  if (const int64_t outer = numElements(examples) / examples.back().size; rows % outer != 0) {
    refuse(say("{0} is {1}, which is no multiple of outer_batch", flag, rows),
           say("it counts all the examples of a batch, so give a multiple of {0}", outer));
  }
  Options resized = withRows(options, examples, rows);
  if (numElements(named::exampleDims(named::mainFunctionOf(recorded(resized, function)))) != rows) {
    refuse(say("{0} cannot change the model's batch", flag),
           say("declare it with m.dim(\"{0}\", {1})", examples.back().name.getValue(),
               examples.back().size));
  }
  return resized;
}

/// A developer may override some, to try other thresholds, or a rewrite on a small model.
named::TargetAttr capabilitiesOf(const std::string& target, mlir::MLIRContext* context) {
  const named::TargetAttr own =
      target == "cuda" ? named::TargetAttr::getGpu(context) : named::TargetAttr::getCpu(context);
  const char* overrides = std::getenv("MESHC_CAPABILITIES");
  if (overrides == nullptr) return own;
  const std::string printed = say("{0}", mlir::Attribute(own));
  std::map<llvm::StringRef, llvm::StringRef> entries;
  for (const llvm::StringRef list :
       {llvm::StringRef(printed).split('<').second.drop_back(), llvm::StringRef(overrides)}) {
    for (const llvm::StringRef entry : llvm::split(list, ',')) {
      if (!entry.trim().empty()) entries[entry.split('=').first.trim()] = entry;
    }
  }
  const mlir::ScopedDiagnosticHandler quiet(context, [](mlir::Diagnostic&) {});
  const std::string text = llvm::join(llvm::make_second_range(entries), ",");
  if (const mlir::Attribute parsed = mlir::parseAttribute("#named.target<" + text + ">", context))
    return llvm::cast<named::TargetAttr>(parsed);
  throw std::invalid_argument("MESHC_CAPABILITIES must be a list of entries like those of " +
                              printed);
}

ModelFunction inferenceFor(const Options& options) {
  if (options.trains()) return ModelFunction::evaluate;
  return options.predicts() ? ModelFunction::predict : ModelFunction::generate;
}

Options withRows(const Options& options, named::DimsRef examples, int64_t rows) {
  return options.with({"--set", say("{0}={1}", examples.back().name.getValue(),
                                    rows / numElements(examples.drop_back()))});
}

}  // namespace meshc
