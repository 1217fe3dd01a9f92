// Columns that feed no input, but say which of a row's tokens count, or that it packs several
// documents. Ignoring one would train on something else than its writer meant.
#pragma once

#include <string>
#include <vector>

#include "runtime/data/recipes/recipe.h"

namespace meshc::runtime {

/// A column that an input reads is the model's own business, and so is none.
bool is_side_column(const std::string& name, const DataContext& context);

/// The table's columns that mark the tokens which count.
std::vector<std::string> loss_masks_of(const TableReader& reader, const DataContext& context);

/// Makes the reader ignore the labels that a loss mask does not mark, and refuse packed rows. A row
/// with no marked token has empty labels. Call it once all other columns are chosen.
void honour_side_columns(TableReader& reader, DataContext& context);

}  // namespace meshc::runtime
