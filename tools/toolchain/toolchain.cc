#include "tools/toolchain/toolchain.h"

#include <fstream>

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Program.h"
#include "llvm/Support/Regex.h"
#include "tools/base/diagnostics.h"
#include "tools/base/files.h"
#include "tools/toolchain/cache.h"
#include "tools/toolchain/depfile.h"

namespace fs = std::filesystem;

namespace meshc {
namespace {

constexpr size_t kMaxLinesQuoted = 24;

std::string library(const std::string& name) {
  return libraryFolder() / ("libmeshc_" + name + ".a");
}

std::string clientsFor(const std::string& prefix) {
  return library(prefix.empty() ? "clients" : "library");
}

/// Keeps a path from reading as an option or a response file.
std::string asOperand(const std::string& path) {
  return path.starts_with('-') || path.starts_with('@') ? "./" + path : path;
}

/// A call of the C++ compiler that built meshc, with the same sanitizers.
std::vector<std::string> cxx(std::initializer_list<std::string> arguments) {
  std::vector<std::string> command = {MESHC_CXX, "-std=c++20"};
#ifdef MESHC_LINKER
  command.emplace_back(MESHC_LINKER);
#endif
#ifdef MESHC_SANITIZE
  for (const llvm::StringRef flag : llvm::split(MESHC_SANITIZE, ' ')) command.push_back(flag.str());
#endif
  command.insert(command.end(), arguments);
  return command;
}

/// A library exports nothing else, so that two in one process share no state.
void exportFunctions(const std::string& prefix, const ScratchFolder& scratch,
                     std::vector<std::string>& command) {
  std::string names;
  for (const char* function :
       {"error", "open", "close", "inputs", "outputs", "predict", "default_decoding", "generate"}) {
    const std::string own = kLibraryPrefix + std::string(function), alias = prefix + function;
    command.insert(command.end(), {"-Xlinker", "--undefined=" + own});
    if (alias != own)
      command.insert(command.end(), {"-Xlinker", say("--defsym={0}={1}", alias, own)});
    names += say("{0}; {1}; ", own, alias);
  }
  writeFile(scratch / "exports", "{ global: " + names + "local: *; };\n");
  command.insert(command.end(), {"-shared", "-Xlinker", "-Bsymbolic", "-Xlinker", "--no-undefined",
                                 "-Xlinker", "--version-script=" + scratch / "exports"});
}

/// Links fmt, and for an executable those of hwloc, MPI and Gloo that the runtime was built with.
/// The plug-ins are found beside meshc's own library.
std::vector<std::string> withRuntimeLibraries(std::vector<std::string> command,
                                              const std::string& prefix,
                                              const ScratchFolder& scratch) {
  if (!prefix.empty()) exportFunctions(prefix, scratch, command);
  command.insert(command.end(), {"-Xlinker", "-rpath=" + libraryFolder().string()});
  const char* libraries = prefix.empty() ? MESHC_FMT ":" MESHC_CLUSTER_LIBRARIES : MESHC_FMT;
  for (const llvm::StringRef path : llvm::split(libraries, ':')) {
    if (path.empty()) continue;
    const std::string folder = fs::path(path.str()).parent_path();
    command.insert(command.end(), {"-Xlinker", path.str(), "-Xlinker", "-rpath=" + folder});
  }
  return command;
}

/// If the program fails, `failure` is thrown with its output, at the first error that this names.
void run(const std::vector<std::string>& command, Diagnostic failure) {
  const Ending ending = runProgram(command);
  if (ending.succeeded) return;
  const llvm::Regex firstError("^(.+):([0-9]+):([0-9]+): (fatal )?error: (.*)$");
  for (const std::string& line : ending.lines) {
    llvm::SmallVector<llvm::StringRef> parts;
    if (failure.file.empty() && firstError.match(line, &parts)) {
      failure.message += ": " + parts[5].str();
      failure = at(parts[1].str(), std::stoll(parts[2].str()), std::stoll(parts[3].str()), failure);
    } else if (failure.notes.size() < kMaxLinesQuoted) {
      failure.notes.push_back(line);
    }
  }
  throw Failure{failure};
}

/// Their names and all that they hold.
std::string contentsOf(const std::vector<std::string>& files) {
  std::string all;
  for (const std::string& file : files) {
    const auto text = llvm::MemoryBuffer::getFile(file);
    all += say("{0}\n{1}\n", file, text ? (*text)->getBuffer() : "is absent");
  }
  return all;
}

}  // namespace

Ending runProgram(const std::vector<std::string>& command) {
  const ScratchFolder scratch;
  const std::string log = scratch / "log";
  Ending ending{};
  bool neverRan = false;
  const std::optional<llvm::StringRef> redirects[] = {llvm::StringRef(), log, log};
  ending.succeeded =
      llvm::sys::ExecuteAndWait(command[0], llvm::to_vector_of<llvm::StringRef>(command),
                                std::nullopt, redirects, 0, 0, &ending.cause, &neverRan) == 0;
  if (neverRan) {
    throw Failure{{"toolchain", say("cannot run {0}; install it", command[0]), {ending.cause}}};
  }
  std::ifstream output(log);
  for (std::string line; std::getline(output, line);) ending.lines.push_back(line);
  return ending;
}

std::vector<std::string> ownLibraries() {
  return {
      libraryFolder() / "libmeshc.so", library("clients"), library("library"), library("engine"),
      library("engine_cpu"),
#ifdef MESHC_NVCC
      library("engine_cuda")
#endif
  };
}

std::vector<std::string> compileModel(const std::string& source, const std::string& library) {
  const std::string rule = library + ".d";
  auto filesRead = [&] {
    std::vector<std::string> files = prerequisitesOf(readTextFile(rule, "file"));
    files.push_back(source);
    return files;
  };
  // The rule of an earlier compilation tells which headers to compare.
  const CacheEntry knownRule(fs::absolute(source).string() + contentsOf({source}));
  if (knownRule.fetch(rule) && CacheEntry(contentsOf(filesRead())).fetch(library))
    return filesRead();

  const auto start = fs::file_time_type::clock::now();
  // Not -isystem, which breaks the standard headers if the folder is /usr/include.
  run(cxx({"-shared", "-fPIC", "-fmax-errors=3", "-fdiagnostics-plain-output", "-MMD", "-MF", rule,
           "-I", libraryFolder().parent_path() / "include", "-o", library, "-x", "c++",
           asOperand(source)}),
      {"compile-error", "the model does not compile"});
  std::vector<std::string> files = filesRead();
  const CacheEntry compiled(contentsOf(files));
  std::error_code absent;
  // A file that was saved meanwhile may not be the one that was compiled.
  if (llvm::all_of(files, [&](auto& file) { return fs::last_write_time(file, absent) < start; })) {
    compiled.store(library);
    knownRule.store(rule);
  }
  return files;
}

void linkCpuProgram(const std::string& source, const std::string& kernels,
                    const std::string& output, const std::string& prefix) {
  const ScratchFolder scratch;
  // The program only calls kernels, so optimising it would buy nothing.
  run(withRuntimeLibraries(
          cxx({"-fPIC", "-I", sharedFolder(), "-include", sharedFolder() / "cpu_prelude.h", source,
               kernels, clientsFor(prefix), library("engine_cpu"), library("engine"), "-pthread",
               "-o", asOperand(output)}),
          prefix, scratch),
      {"toolchain", "the generated program does not build"});
}

void linkCudaProgram(const std::string& source, const std::string& arch, const std::string& output,
                     const std::string& prefix) {
#ifdef MESHC_NVCC
  // nvcc hands its arguments to a shell, so it sees none of the user's paths.
  const ScratchFolder scratch;
  run(withRuntimeLibraries(
          {MESHC_NVCC,
           "-std=c++20",
           "-ccbin",
           MESHC_CXX,
           "-Xcompiler",
           "-fPIC",
           "-arch",
           arch,
           "-I",
           sharedFolder(),
           "-isystem",
           MESHC_NCCL_INCLUDE,
           source,
           clientsFor(prefix),
           library("engine_cuda"),
           library("engine"),
           "-lcublasLt",
           "-Xlinker",
           say("-rpath={0}:{1}", MESHC_CUDA_LIBRARIES, fs::path(MESHC_NCCL).parent_path().string()),
           "-o",
           scratch / "program"},
          prefix, scratch),
      {"toolchain", "the generated program does not build"});
  fs::copy_file(scratch / "program", output);
#else
  throw Failure{{"toolchain",
                 "meshc was built without nvcc or NCCL",
                 {"build meshc again with tools/setup --cuda, which installs them",
                  "or use --emit bundle, and build the bundle where they are installed"}}};
#endif
}

}  // namespace meshc
