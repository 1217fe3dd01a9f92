// What a path given as an output really refers to.
#pragma once

#include <string>

namespace meshc::runtime {

/// The absolute path that `path` leads to, through all links. It need not exist.
std::string resolve(const std::string& path);

/// The absolute path that an output named `path` replaces. A link is replaced itself, since what it
/// leads to may be shared, as the files of a Hugging Face cache are.
std::string destination_of(const std::string& path);

/// Whether the file's contents have another name too, by a symbolic or a hard link.
bool is_linked(const std::string& path);

/// Whether replacing or removing the output `path` changes what `input` reads.
bool would_change(const std::string& path, const std::string& input);

/// Also true of two hard links, and of two names for a file that does not exist yet.
bool same_file(const std::string& a, const std::string& b);

/// The descriptor of standard output or standard error if `path` names that file, or else -1.
int standard_descriptor(const std::string& path);

/// A pipe, a device or a standard stream, which can be written to but not replaced.
bool is_stream(const std::string& path);

/// Throws if `path` is a folder, or a file that may not be written and has no other name.
/// It need not exist.
void check_not_protected(const std::string& path);

/// A new name survives a crash only once its folder is on disk too.
void sync_folder(const std::string& path);

}  // namespace meshc::runtime
