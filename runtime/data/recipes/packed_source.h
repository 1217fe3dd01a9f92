// Rows that several examples share.
#pragma once

#include <memory>
#include <vector>

#include "runtime/data/shuffle/block_shuffle.h"
#include "runtime/data/sources/source.h"

namespace meshc::runtime {

/// In order, an example that does not fit starts the next row. Otherwise neighbouring examples are
/// placed longest first, each in the row that it fills best. Reads the length of every example.
std::unique_ptr<Source> pack_rows(std::unique_ptr<Source> examples,
                                  const std::vector<Input>& inputs, bool keeps_order);

/// What a shuffle of such rows should mix.
ShuffleSpec packed_shuffle_spec(const std::vector<Input>& inputs);

}  // namespace meshc::runtime
