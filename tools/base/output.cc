#include "tools/base/output.h"

#include <fstream>

#include "passes/generate/target.h"
#include "tools/base/diagnostics.h"

namespace fs = std::filesystem;

namespace meshc {
namespace {

bool isBundle(const fs::path& folder) {
  std::string firstLine;
  std::getline(std::ifstream(folder / "program.cu"), firstLine);
  return firstLine.starts_with(kGeneratedMark) && fs::exists(folder / "arch.cmake");
}

}  // namespace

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

void writeOutput(const Options& options, llvm::function_ref<void()> write) {
  try {
    write();
  } catch (const fs::filesystem_error& error) {
    throw Failure{{"file", say("cannot write {0}: {1}", options.output, error.code().message())}};
  }
}

}  // namespace meshc
