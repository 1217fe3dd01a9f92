// Reads Protocol Buffers' text format without the message's definition.
#pragma once

#include <nlohmann/json.hpp>

#include "llvm/ADT/StringRef.h"

namespace meshc {

/// A message becomes an object that lists each field's values, and any scalar a string. Throws
/// Failure with the code `code`, at the fault's place in `path`.
nlohmann::json parseTextProto(llvm::StringRef text, const std::string& path, const char* code);

}  // namespace meshc
