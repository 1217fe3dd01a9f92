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
  /// Its lists are nested, as an image's are.
  bool is_array = false;
  /// Of each flat list, if the file says that it is a tensor.
  std::vector<int64_t> tensor_shape;
  std::string holds;  ///< For `Kind::other`, as in "objects".
};

/// The lengths of one row's nested lists, outermost first.
struct ArrayShape {
  void clear() {
    sizes.clear();
    is_ragged = false;
  }
  /// Of one more list.
  void meet(size_t axis, int64_t length) {
    if (axis >= sizes.size()) sizes.resize(axis + 1, -1);
    is_ragged = is_ragged || (sizes[axis] >= 0 && sizes[axis] != length);
    sizes[axis] = length;
  }

  std::vector<int64_t> sizes;
  bool is_ragged = false;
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
  /// A scalar gives one value, a null none, and an array all in row-major order. A float gives the
  /// bits of a double. Reading the next row is much cheaper than reading any other.
  virtual void read(int column, int64_t row, std::vector<int64_t>& values) = 0;
  /// Of the array that was read last.
  const ArrayShape& shape() const { return shape_; }
  /// Gives up the handles and buffers that reading took.
  virtual void release_buffers() {}
  /// Null if the values can only be read by rows.
  virtual const FlatTokens* flat() const { return nullptr; }

 protected:
  ArrayShape shape_;
};

/// What a plug-in exports. The number in its name changes whenever the layout of these types does.
extern "C" void meshc_open_table_4(const std::string& path, std::unique_ptr<Table>& table);
/// Likewise, for Arrow's own format. The plug-in for Parquet has it too.
extern "C" void meshc_open_arrow_4(const std::string& path, std::unique_ptr<Table>& table);

}  // namespace meshc::runtime
