// What a path given as an output really refers to.
#pragma once

#include <string>

namespace meshc::runtime {

/// The absolute path that writing to `path` reaches, through all links. It need not exist.
std::string resolve(const std::string& path);

/// Also true of two hard links, and of two names for a file that does not exist yet.
bool same_file(const std::string& a, const std::string& b);

/// The descriptor of standard output or standard error if `path` names that file, or else -1.
int standard_descriptor(const std::string& path);

/// A pipe, a device or a standard stream, which can be written to but not replaced.
bool is_stream(const std::string& path);

/// Throws if `path` is a folder, or a file that may not be written. It need not exist.
void check_not_protected(const std::string& path);

/// A new name survives a crash only once its folder is on disk too.
void sync_folder(const std::string& path);

}  // namespace meshc::runtime
