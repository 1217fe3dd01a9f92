// A data set's files, opened, counted and joined into sources.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "runtime/data/recipes/row_file.h"
#include "runtime/data/recipes/token_file.h"
#include "runtime/data/sources/source.h"
#include "runtime/data/text/conversions.h"

namespace meshc::runtime {

class World;

/// Exactly one of the pointers is set.
struct DataFile {
  std::unique_ptr<Source> tensors;  ///< Holds each input as it is.
  std::unique_ptr<RowFile> rows;
  std::unique_ptr<TokenFile> tokens;

  /// Null for tensors.
  IndexedTable* table() const {
    return rows ? static_cast<IndexedTable*>(rows.get()) : tokens.get();
  }
  bool is_joined_to(const DataFile& previous) const {
    return (rows && previous.rows) || (tokens && previous.tokens);
  }
};

/// Picks the format by the file's extension, in any letter case, or else by its first bytes.
/// `first_row` counts the rows of the tables before it.
DataFile open_data_file(const std::string& path, const Conversions& conversions,
                        DataContext& context, int64_t first_row);

class OpenFiles {
 public:
  /// Lists the files, and converts those that cannot be read as they are. All processes call this.
  OpenFiles(const std::vector<Input>& inputs, const DataOptions& options, Pass pass, World& world);

  DataContext& context() { return context_; }
  const Conversions& conversions() const { return conversions_; }
  const std::vector<std::string>& paths() const { return paths_; }
  const std::vector<DataFile>& files() const { return files_; }

  /// Opens the next file. Its scan is left to the caller, and must precede the next call.
  const DataFile& add(const std::string& path);
  /// Opens and scans them all instead. All processes call this, and share the work.
  void add_all(World& world);

  // After either.

  /// What a shuffle of these files should mix.
  ShuffleSpec shuffle_spec() const;
  /// Throws if two files with rows are one, or copies of one.
  void refuse_repeated_files() const;
  /// Once. The sources keep a reference to this object.
  std::vector<std::unique_ptr<Source>> join(int64_t runs_per_block);

 private:
  void place(size_t file) const;

  DataContext context_;
  std::vector<std::string> paths_;
  Conversions conversions_;
  std::vector<DataFile> files_;
  int64_t table_rows_ = 0;
};

}  // namespace meshc::runtime
