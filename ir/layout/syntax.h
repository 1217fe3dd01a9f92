// Mesh TensorFlow's strings for meshes, shapes and layouts, such as "batch:4,model:2".
#pragma once

#include <stdexcept>

#include "ir/layout/layout.h"

namespace meshc {

/// A string that cannot be read, with the place at which it goes wrong.
struct SyntaxError : std::runtime_error {
  SyntaxError(const std::string& message, size_t offset)
      : std::runtime_error(message), offset(offset) {}
  size_t offset;
};

/// These throw SyntaxError.
Extents parseMesh(std::string_view text);
Extents parseShape(std::string_view text);
Rules parseRules(std::string_view text);

std::string printExtents(const Extents& extents);
std::string printRules(const Rules& rules);

/// Whether a layout string can spell `name`.
bool isDimensionName(std::string_view name);

}  // namespace meshc
