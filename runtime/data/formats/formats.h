// The tables that the runtime can read.
#pragma once

#include <memory>
#include <set>
#include <string>

#include "runtime/base/program.h"
#include "runtime/data/formats/table.h"

namespace meshc::runtime {

enum class Format : uint8_t {
  unknown,
  safetensors,
  text,
  megatron,
  parquet,
  hdf5,
  arrow,
  json_lines,
  npy,
  bare_tokens,
  // These two are converted, and the last is what text is converted to.
  csv,
  gzip,
  tokenized
};

/// In lower case.
std::string extension_of(const std::string& path);
Format format_of(const std::string& path);

/// Null for a format whose columns have no names, or that is converted before it is read.
std::unique_ptr<Table> open_named_columns(const std::string& path);

/// Each has one column, which takes the name given.
std::unique_ptr<Table> open_megatron(const std::string& index_path, const std::string& column);
/// Its rows are as long as those of `tokens`, whose vocabulary must hold every byte.
std::unique_ptr<Table> open_text_table(const std::string& path, const std::string& column,
                                       const Input& tokens);

/// An array of one axis is a stream of tokens, whose rows have `row_tokens`.
std::unique_ptr<Table> open_npy(const std::string& path, const std::string& column,
                                int64_t row_tokens);
/// For an input of floats.
std::unique_ptr<Table> open_npy_numbers(const std::string& path, const std::string& column);
/// A shard of llm.c, or else nothing but tokens of `type`, which is NumPy's name.
std::unique_ptr<Table> open_bare_tokens(const std::string& path, const std::string& column,
                                        int64_t row_tokens, const std::string& type);

/// The .bin beside an .idx, or the reverse, in the same letter case.
std::string megatron_companion(const std::string& path);

/// A tensor of one axis is a column of scalars, and one of two axes a column of lists.
std::unique_ptr<Table> open_safetensors_table(const std::string& path);

/// Numbers must be whole, but in the columns `floats`. Messages call the file `name`.
std::unique_ptr<Table> open_json_lines(const std::string& path, const std::string& name,
                                       const std::set<std::string>& floats);

/// Each loads its plug-in on first use.
std::unique_ptr<Table> open_parquet(const std::string& path);
std::unique_ptr<Table> open_arrow(const std::string& path);
std::unique_ptr<Table> open_hdf5(const std::string& path);

}  // namespace meshc::runtime
