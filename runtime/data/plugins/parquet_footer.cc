#include "runtime/data/plugins/parquet_footer.h"

#include <parquet/exception.h>

#include <algorithm>
#include <cstring>
#include <utility>

namespace meshc::runtime {
namespace {

using parquet::ParquetException;

/// The types of Thrift's compact protocol, in which a footer is written.
enum Wire : uint8_t {
  kStop,
  kTrue,
  kFalse,
  kByte,
  kI16,
  kI32,
  kI64,
  kDouble,
  kBinary,
  kList,
  kSet,
  kMap,
  kStruct
};

constexpr int kRowGroupsField = 4;
/// In place of a list's size, this says that the size follows.
constexpr int kLongList = 15;

/// Finds where values end. Arrow reads them.
class Skipper {
 public:
  struct Field {
    int64_t id = 0;
    int type = kStop;
  };
  struct List {
    uint64_t size;
    int type;
  };

  explicit Skipper(std::string_view bytes) : rest_(bytes) {}

  const char* position() const { return std::to_address(rest_.begin()); }

  Field field_after(Field last) {
    const int head = byte();
    const int type = head & 15;
    if (type == kStop) return {};
    return {head >> 4 != 0 ? last.id + (head >> 4) : static_cast<int16_t>(number() >> 1), type};
  }

  List list() {
    const int head = byte();
    return {head >> 4 == kLongList ? number() : static_cast<uint64_t>(head >> 4), head & 15};
  }

  void skip_field(int type, int depth) {
    // A field's type holds its boolean.
    if (type != kTrue && type != kFalse) skip(type, depth);
  }

  void skip(int type, int depth) {
    constexpr int kDeepest = 64;
    if (depth > kDeepest) throw ParquetException("its footer is nested too deeply");
    if (type == kTrue || type == kFalse || type == kByte) {
      take(1);
    } else if (type == kI16 || type == kI32 || type == kI64) {
      number();
    } else if (type == kDouble || type == kBinary) {
      take(type == kDouble ? sizeof(double) : number());
    } else if (type == kList || type == kSet) {
      for (List left = list(); left.size > 0; --left.size) skip(left.type, depth + 1);
    } else if (type == kMap) {
      uint64_t left = number();
      for (const int types = left > 0 ? byte() : 0; left > 0; --left) {
        skip(types >> 4, depth + 1);
        skip(types & 15, depth + 1);
      }
    } else if (type == kStruct) {
      for (Field field = field_after({}); field.type != kStop; field = field_after(field)) {
        skip_field(field.type, depth + 1);
      }
    } else {
      throw ParquetException("its footer holds a value of unknown type");
    }
  }

 private:
  const char* take(uint64_t count) {
    if (count > rest_.size()) throw ParquetException("its footer ends early");
    const char* first = position();
    rest_.remove_prefix(count);
    return first;
  }

  int byte() { return static_cast<unsigned char>(*take(1)); }

  uint64_t number() {
    uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      const int next = byte();
      value |= static_cast<uint64_t>(next & 127) << shift;
      if (next < 128) return value;
    }
    throw ParquetException("its footer holds an overlong number");
  }

  std::string_view rest_;
};

/// A file ends with its footer, the footer's length and a signature.
std::string_view footer_of(std::string_view file) {
  uint32_t length = 0;
  constexpr size_t kTrailerBytes = sizeof length + 4;
  if (file.ends_with("PARE")) throw ParquetException("it is encrypted");
  if (file.size() < kTrailerBytes || !file.ends_with("PAR1")) {
    throw ParquetException("it does not end with PAR1");
  }
  file.remove_suffix(kTrailerBytes);
  std::memcpy(&length, file.data() + file.size(), sizeof length);
  if (length > file.size()) throw ParquetException("its footer is longer than the file");
  return file.substr(file.size() - length);
}

}  // namespace

Footer::Footer(std::shared_ptr<arrow::Buffer> file) : file_(std::move(file)) {
  const std::string_view footer = footer_of(std::string_view(*file_));
  Skipper skipper(footer);
  Skipper::Field field = skipper.field_after({});
  for (; field.id != kRowGroupsField || field.type != kList; field = skipper.field_after(field)) {
    if (field.type == kStop) throw ParquetException("its footer lists no row groups");
    skipper.skip_field(field.type, 0);
  }
  before_ = footer.substr(0, skipper.position() - footer.data());
  const uint64_t count = skipper.list().size;
  const char* first = skipper.position();
  for (; std::cmp_less(group_count_, count); ++group_count_) skipper.skip(kStruct, 0);
  groups_ = {first, skipper.position()};
  after_ = footer.substr(skipper.position() - footer.data());
  outline_ = parse({}, 0);
}

std::shared_ptr<parquet::FileMetaData> Footer::parse(std::string_view groups, int count) const {
  std::string bytes(before_);
  bytes.append(1, static_cast<char>(count << 4 | kStruct)).append(groups).append(after_);
  return parquet::FileMetaData::Make(bytes.data(), int64_t{std::ssize(bytes)});
}

void Footer::for_each_row_group(
    const std::function<void(const parquet::RowGroupMetaData&)>& visit) const {
  Skipper skipper(groups_);
  for (int64_t done = 0; done < group_count_;) {
    const auto count = static_cast<int>(std::min<int64_t>(group_count_ - done, kLongList - 1));
    const char* first = skipper.position();
    for (int i = 0; i < count; ++i) skipper.skip(kStruct, 0);
    const auto part = parse({first, skipper.position()}, count);
    for (int i = 0; i < count; ++i, ++done) visit(*part->RowGroup(i));
  }
}

}  // namespace meshc::runtime
