// A file of named columns, whatever its format. Plug-ins implement this.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace meshc::runtime {

struct Column {
  enum class Kind : uint8_t { integers, unsigned_integers, floats, other };
  std::string name;
  Kind kind = Kind::other;
  bool is_list = false;
  std::string holds;  ///< For `Kind::other`, as in "nested lists".
};

/// What a column of text holds, in every format.
inline constexpr const char* kStrings = "values of type String";

/// All of a column's values, one row after another, where a file stores them so.
class FlatTokens {
 public:
  virtual ~FlatTokens() = default;
  virtual int64_t size() const = 0;
  virtual void read_tokens(int64_t first, int64_t count, int64_t* out) const = 0;
  virtual int64_t row_of(int64_t token) const = 0;
  virtual int64_t empty_rows() const = 0;
};

/// For one thread at a time. Every fault is an `Error` that names the file.
class Table {
 public:
  virtual ~Table() = default;

  virtual int64_t rows() const = 0;
  /// Valid until `keep`.
  virtual std::vector<Column> columns() const = 0;
  /// From now on the table has just these columns, in this order.
  virtual void keep(const std::vector<int>& columns) = 0;
  /// A scalar gives one value, and a null none. A float gives the bits of a double. Reading the
  /// next row is much cheaper than reading any other.
  virtual void read(int column, int64_t row, std::vector<int64_t>& values) = 0;
  /// Gives up the handles and buffers that reading took.
  virtual void release_buffers() {}
  /// Null if the values can only be read by rows.
  virtual const FlatTokens* flat() const { return nullptr; }
};

/// What a plug-in exports. The number in its name changes whenever the layout of these types does.
extern "C" void meshc_open_table_2(const std::string& path, std::unique_ptr<Table>& table);
/// Likewise, for Arrow's own format. The plug-in for Parquet has it too.
extern "C" void meshc_open_arrow_2(const std::string& path, std::unique_ptr<Table>& table);

}  // namespace meshc::runtime
