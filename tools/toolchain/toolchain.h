// The host's compilers, and the files that meshc gives them. All functions throw Failure.
#pragma once

#include <string>
#include <vector>

namespace meshc {

/// The compiler's library, and those that it links into executables.
std::vector<std::string> ownLibraries();

/// What a program that ran has left behind.
struct Ending {
  bool succeeded;
  /// Its standard output and error, line by line, and how it died, if not by exiting.
  std::vector<std::string> lines;
  std::string cause;
};
Ending runProgram(const std::vector<std::string>& command);

/// Returns the files that it read, but for the system's headers.
std::vector<std::string> compileModel(const std::string& source, const std::string& library);

/// Of the functions in runtime/library/api.h.
inline constexpr const char* kLibraryPrefix = "meshc_library_";

/// With a `prefix` the result is a shared library, which also has its functions under that.
void linkCpuProgram(const std::string& source, const std::string& kernels,
                    const std::string& output, const std::string& prefix);
void linkCudaProgram(const std::string& source, const std::string& arch, const std::string& output,
                     const std::string& prefix);

}  // namespace meshc
