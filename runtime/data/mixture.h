// The data sets of --mix as one source. Each keeps a reference to them.
#pragma once

#include <memory>
#include <vector>

#include "runtime/data/dataset.h"

namespace meshc::runtime {

using MixedParts = std::vector<std::unique_ptr<Dataset>>;

/// Endless rows, which the parts take turns to give in these proportions. Each goes through epochs
/// of its own.
std::unique_ptr<Source> mixture_of(const MixedParts& parts, const std::vector<double>& weights);

/// Every row once, for an evaluation.
std::unique_ptr<Source> concatenation_of(const MixedParts& parts);

/// Throws if two parts have one file, or copies of one.
void refuse_shared_files(const MixedParts& parts);

}  // namespace meshc::runtime
