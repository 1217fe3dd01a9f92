// The entries of stored tensors, in row-major order.
#pragma once

#include "tools/import/archive/exported.h"

namespace meshc::importer {

/// In the tensor's own type, which must be one that meshc has. It must have values.
std::string read_bytes(const Archive& archive, const Stored& stored);
/// An integer that a float cannot hold is an error.
std::vector<float> read_floats(const Archive& archive, const Stored& stored);

}  // namespace meshc::importer
