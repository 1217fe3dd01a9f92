// The tables that the runtime can read.
#pragma once

#include <memory>
#include <string>

#include "runtime/base/program.h"
#include "runtime/data/formats/table.h"

namespace meshc::runtime {

enum class Format : uint8_t { unknown, safetensors, text, megatron, parquet, hdf5 };

/// In lower case.
std::string extension_of(const std::string& path);
Format format_of(const std::string& path);

/// Each has one column, which takes the name given.
std::unique_ptr<Table> open_megatron(const std::string& index_path, const std::string& column);
/// Its rows are as long as those of `tokens`, whose vocabulary must hold every byte.
std::unique_ptr<Table> open_text_table(const std::string& path, const std::string& column,
                                       const Input& tokens);

/// The .bin beside an .idx, or the reverse, in the same letter case.
std::string megatron_companion(const std::string& path);

/// A tensor of one axis is a column of scalars, and one of two axes a column of lists.
std::unique_ptr<Table> open_safetensors_table(const std::string& path);

/// Each loads its plug-in on first use.
std::unique_ptr<Table> open_parquet(const std::string& path);
std::unique_ptr<Table> open_hdf5(const std::string& path);

}  // namespace meshc::runtime
