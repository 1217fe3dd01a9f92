// The datasets in the root group of an HDF5 file: [rows, ...] of numbers, or [rows] of lists.
#include <hdf5.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <mutex>
#include <optional>
#include <span>
#include <utility>

#include "runtime/base/messages.h"
#include "runtime/data/formats/table.h"
#include "runtime/data/plugins/crash_guard.h"
#include "runtime/data/plugins/lzf.h"

namespace meshc::runtime {
namespace {

/// The library is often built for one thread only.
std::mutex library_mutex;

/// Holds the library for this thread, which then prints no errors of its own.
class LibraryLock {
 public:
  /// No call takes nearly so long, unless it decompresses large chunks.
  explicit LibraryLock(const std::string& path, int64_t chunk_bytes = 0)
      : guard_(path, kSeconds + chunk_bytes / kBytesPerSecond) {
    // After a damaged file, the library's own clean-up can crash too.
    H5dont_atexit();
    H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
  }

 private:
  static constexpr int64_t kSeconds = 5, kBytesPerSecond = 4 << 20;

  std::lock_guard<std::mutex> lock_{library_mutex};
  CrashGuard guard_;
};

struct TooNew : Error {
  using Error::Error;
};

/// Passes a result on, or throws the library's innermost reason.
template <class Result>
Result checked(Result result) {
  if (result >= 0) return result;
  std::string reason = "unknown error";
  const auto take = [](unsigned depth, const H5E_error2_t* error, void* out) {
    if (depth == 0 && error->desc != nullptr) *static_cast<std::string*>(out) = error->desc;
    return 0;
  };
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, take, &reason);
  if (reason.find("version") == std::string::npos) throw Error(reason);
  throw TooNew(fmt::format(
      "{}; unless damaged, it is in a newer format than HDF5 {}.{}.{} reads, so write it without "
      "libver='latest', or build with -DHDF5_ROOT=<a newer HDF5>",
      reason, H5_VERS_MAJOR, H5_VERS_MINOR, H5_VERS_RELEASE));
}

class Handle {
 public:
  explicit Handle(hid_t id) : id_(checked(id)) {}
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  ~Handle() { H5Idec_ref(id_); }
  operator hid_t() const { return id_; }

 private:
  hid_t id_;
};

hid_t open_file(const std::string& path) {
  constexpr size_t kMetadataBytes = 256 << 10;
  checked(register_lzf());
  const Handle access(H5Pcreate(H5P_FILE_ACCESS));
  // By default the caches grow with what has been read.
  H5AC_cache_config_t cache{.version = H5AC__CURR_CACHE_CONFIG_VERSION};
  checked(H5Pget_mdc_config(access, &cache));
  cache.initial_size = cache.min_size = cache.max_size = kMetadataBytes;
  checked(H5Pset_mdc_config(access, &cache));
  checked(H5Pset_cache(access, 0, 0, 0, 0));
  // Many file systems of clusters have no locks.
  checked(H5Pset_file_locking(access, false, true));
  return checked(H5Fopen(path.c_str(), H5F_ACC_RDONLY, access));
}

struct Dataset {
  Column column;
  int64_t rows = 0;
  /// The axes after the rows, and their product.
  std::vector<int64_t> shape;
  int64_t width = 1;
  bool is_ragged = false;
  /// Of a chunk, or 0 without chunks.
  int64_t chunk_rows = 0, chunk_bytes = 0;
  /// Why it cannot be opened, which matters only if it is chosen.
  std::string fault;
  // The rows that were read last, from `first` on.
  int64_t first = 0;
  std::vector<int64_t> values, ends;
};

Column::Kind kind_of(hid_t type) {
  switch (H5Tget_class(type)) {
    case H5T_INTEGER:
      return H5Tget_sign(type) == H5T_SGN_NONE ? Column::Kind::unsigned_integers
                                               : Column::Kind::integers;
    case H5T_ENUM:  // As h5py stores booleans.
      return Column::Kind::integers;
    case H5T_FLOAT:
      return Column::Kind::floats;
    default:
      return Column::Kind::other;
  }
}

Dataset describe(hid_t file, const std::string& name) {
  Dataset dataset{.column = {.name = name, .holds = "a group"}};
  const Handle object(H5Oopen(file, name.c_str(), H5P_DEFAULT));
  if (H5Iget_type(object) != H5I_DATASET) return dataset;
  const Handle space(H5Dget_space(object));
  const Handle type(H5Dget_type(object));
  std::array<hsize_t, H5S_MAX_RANK> shape{};
  const int rank = checked(H5Sget_simple_extent_dims(space, shape.data(), nullptr));
  dataset.is_ragged = H5Tget_class(type) == H5T_VLEN;
  const int axes = rank + (dataset.is_ragged ? 1 : 0);
  dataset.column.holds = axes > 2 ? "nested lists" : "no rows of numbers";
  if (rank == 0 || (dataset.is_ragged && rank > 1)) return dataset;
  constexpr hsize_t kLongestAxis = hsize_t{1} << 62;
  if (shape[0] > kLongestAxis) throw Error("its shape is damaged");
  for (const hsize_t size : std::span(shape).first(rank).subspan(1)) {
    if (size > kLongestAxis / std::max<int64_t>(dataset.width, 1))
      throw Error("its shape is damaged");
    dataset.width *= dataset.shape.emplace_back(static_cast<int64_t>(size));
  }
  dataset.column.kind = dataset.is_ragged ? kind_of(Handle(H5Tget_super(type))) : kind_of(type);
  dataset.column.is_list = axes >= 2;
  dataset.column.is_array = axes > 2;
  dataset.rows = static_cast<int64_t>(shape[0]);
  const Handle creation(H5Dget_create_plist(object));
  if (H5Pget_layout(creation) != H5D_CHUNKED) return dataset;
  checked(H5Pget_chunk(creation, rank, shape.data()));
  dataset.chunk_rows = static_cast<int64_t>(shape[0]);
  dataset.chunk_bytes = static_cast<int64_t>(shape[0] * dataset.width * H5Tget_size(type));
  return dataset;
}

/// The library makes up zeros for what is not stored, however many rows a header claims.
bool is_stored_whole(hid_t file, const Dataset& dataset) {
  if (dataset.rows == 0 || dataset.width == 0) return dataset.rows == 0;
  const Handle stored(H5Dopen2(file, dataset.column.name.c_str(), H5P_DEFAULT));
  const Handle creation(H5Dget_create_plist(stored));
  if (H5Pget_layout(creation) == H5D_VIRTUAL) return true;
  if (dataset.chunk_rows == 0) {
    const size_t value_bytes = std::max<size_t>(H5Tget_size(Handle(H5Dget_type(stored))), 1);
    return std::cmp_greater_equal(H5Dget_storage_size(stored) / value_bytes / dataset.width,
                                  dataset.rows);
  }
  std::array<hsize_t, H5S_MAX_RANK> chunk{};
  checked(H5Pget_chunk(creation, H5S_MAX_RANK, chunk.data()));
  hsize_t chunks = 0;
  checked(H5Dget_num_chunks(stored, Handle(H5Dget_space(stored)), &chunks));
  for (size_t axis = 0; axis < dataset.shape.size(); ++axis)
    chunks /= 1 + (dataset.shape[axis] - 1) / chunk[axis + 1];
  return chunks >= 1 + (dataset.rows - 1) / chunk[0];
}

hid_t memory_type(Column::Kind kind) {
  if (kind == Column::Kind::floats) return H5T_NATIVE_DOUBLE;
  return kind == Column::Kind::integers ? H5T_NATIVE_INT64 : H5T_NATIVE_UINT64;
}

void read_rows(hid_t file, Dataset& dataset, int64_t first) {
  // Each call decompresses whole chunks, so a reader that goes on gets more at a time.
  constexpr int64_t kValues = 1 << 15, kValuesAhead = 1 << 17, kRaggedRows = 64, kChunks = 1024;
  const bool goes_on = !dataset.ends.empty() && first == dataset.first + std::ssize(dataset.ends);
  const int64_t most = dataset.is_ragged
                           ? kRaggedRows
                           : (goes_on ? kValuesAhead : kValues) / (dataset.width + 1) + 1;
  const int64_t rows = std::min(
      {most, dataset.rows - first, dataset.chunk_rows > 0 ? kChunks * dataset.chunk_rows : most});
  dataset.ends.clear();
  dataset.first = first;
  const Handle stored(H5Dopen2(file, dataset.column.name.c_str(), H5P_DEFAULT));
  if (H5Pall_filters_avail(Handle(H5Dget_create_plist(stored))) <= 0) {
    throw Error(
        "HDF5 lacks its compression; write it with gzip, or put the filter on HDF5_PLUGIN_PATH");
  }
  const Handle space(H5Dget_space(stored));
  const std::array<hsize_t, H5S_MAX_RANK> start{static_cast<hsize_t>(first)};
  std::array<hsize_t, H5S_MAX_RANK> count{static_cast<hsize_t>(rows)};
  std::ranges::copy(dataset.shape, count.begin() + 1);
  checked(H5Sselect_hyperslab(space, H5S_SELECT_SET, start.data(), nullptr, count.data(), nullptr));
  const Handle memory(H5Screate_simple(H5Sget_simple_extent_ndims(space), count.data(), nullptr));
  const hid_t element = memory_type(dataset.column.kind);
  if (!dataset.is_ragged) {
    dataset.values.resize(rows * dataset.width);
    checked(H5Dread(stored, element, memory, space, H5P_DEFAULT, dataset.values.data()));
    for (int64_t row = 1; row <= rows; ++row) dataset.ends.push_back(row * dataset.width);
    return;
  }
  const Handle list(H5Tvlen_create(element));
  std::vector<hvl_t> lists(rows);
  checked(H5Dread(stored, list, memory, space, H5P_DEFAULT, lists.data()));
  dataset.values.clear();
  for (const hvl_t& row : lists) {
    const auto* values = static_cast<const int64_t*>(row.p);
    dataset.values.insert(dataset.values.end(), values, values + row.len);
    dataset.ends.push_back(std::ssize(dataset.values));
    H5free_memory(row.p);
  }
}

class Hdf5Table final : public Table {
 public:
  explicit Hdf5Table(std::string path) : path_(std::move(path)) {
    const LibraryLock lock(path_);
    try {
      const Handle file(open_file(path_));
      std::vector<std::string> names;
      const auto take = [](hid_t, const char* name, const H5L_info_t*, void* out) {
        static_cast<std::vector<std::string>*>(out)->emplace_back(name);
        return 0;
      };
      checked(H5Literate(file, H5_INDEX_NAME, H5_ITER_INC, nullptr, take, &names));
      for (const std::string& name : names) datasets_.push_back(describe_or_excuse(file, name));
    } catch (const TooNew& error) {
      fail("{} cannot be opened: {}", path_, error.what());
    } catch (const Error& error) {
      fail("{} is truncated, damaged or not HDF5, so no column or row can be read: {}", path_,
           error.what());
    }
  }
  ~Hdf5Table() override {
    const LibraryLock lock(path_);
    file_.reset();
  }

  int64_t rows() const override { return datasets_.empty() ? 0 : datasets_[0].rows; }

  std::vector<Column> columns() const override {
    std::vector<Column> columns(datasets_.size());
    std::ranges::transform(datasets_, columns.begin(), &Dataset::column);
    return columns;
  }

  void keep(const std::vector<int>& columns) override {
    const std::vector<Dataset> all = std::exchange(datasets_, {});
    for (const int column : columns) {
      const Dataset& dataset = datasets_.emplace_back(all[column]);
      if (!dataset.fault.empty()) {
        fail("{}: column '{}' cannot be opened: {}", path_, dataset.column.name, dataset.fault);
      }
      if (dataset.rows == rows()) continue;
      fail("{}: column '{}' has {} rows, but '{}' has {}", path_, dataset.column.name, dataset.rows,
           datasets_[0].column.name, rows());
    }
    if (!datasets_.empty()) require_stored_rows();
  }

  void read(int column, int64_t row, std::vector<int64_t>& values) override {
    Dataset& dataset = datasets_[column];
    if (row < dataset.first || row >= dataset.first + std::ssize(dataset.ends)) load(dataset, row);
    const int64_t index = row - dataset.first;
    shape_.sizes = dataset.shape;
    values.assign(dataset.values.begin() + (index == 0 ? 0 : dataset.ends[index - 1]),
                  dataset.values.begin() + dataset.ends[index]);
  }

  void release_buffers() override {
    const LibraryLock lock(path_);
    file_.reset();
    for (Dataset& dataset : datasets_) {
      dataset.values = std::vector<int64_t>();
      dataset.ends = std::vector<int64_t>();
    }
  }

 private:
  static Dataset describe_or_excuse(hid_t file, const std::string& name) {
    try {
      return describe(file, name);
    } catch (const Error& error) {
      return {.column = {.name = name, .kind = Column::Kind::integers}, .fault = error.what()};
    }
  }

  /// One column suffices, since a writer may leave another's zeros out.
  void require_stored_rows() const {
    if (rows() > 0 && std::ranges::all_of(datasets_, std::logical_not(), &Dataset::width)) {
      fail("{}: the rows of column '{}' hold no values; write the file again with some", path_,
           datasets_[0].column.name);
    }
    const LibraryLock lock(path_, static_cast<int64_t>(std::filesystem::file_size(path_)));
    try {
      const Handle file(open_file(path_));
      const auto is_whole = [&](const Dataset& dataset) { return is_stored_whole(file, dataset); };
      if (std::ranges::any_of(datasets_, is_whole)) return;
    } catch (const Error& error) {
      fail("{} is damaged, so no row can be read: {}", path_, error.what());
    }
    fail(
        "{}: column '{}' claims {} rows, but not all are stored; the file is damaged or unfinished",
        path_, datasets_[0].column.name, rows());
  }

  void load(Dataset& dataset, int64_t row) {
    const LibraryLock lock(path_, dataset.chunk_bytes);
    try {
      if (!file_) file_.emplace(open_file(path_));
      read_rows(*file_, dataset, row);
    } catch (const std::exception& error) {
      fail("{}: column '{}' cannot be read at row {} or soon after: {}", path_, dataset.column.name,
           row, error.what());
    }
  }

  std::string path_;
  std::vector<Dataset> datasets_;
  std::optional<Handle> file_;
};

}  // namespace

void meshc_open_table_4(const std::string& path, std::unique_ptr<Table>& table) {
  table = std::make_unique<Hdf5Table>(path);
}

}  // namespace meshc::runtime
