// A NumPy array whose rows are numbers, or arrays of them, such as images.
#include <algorithm>
#include <bit>
#include <utility>

#include "kernels/halves.h"
#include "runtime/base/messages.h"
#include "runtime/data/formats/formats.h"
#include "runtime/data/formats/npy_header.h"

namespace meshc::runtime {
namespace {

template <class Stored>
inline constexpr TokenType kFloatBits{
    sizeof(Stored), [](std::string_view floats, int64_t first, int64_t count, int64_t* out) {
      for (int64_t i = 0; i < count; ++i) {
        const auto stored = load<Stored>(floats, (first + i) * int64_t{sizeof(Stored)});
        if constexpr (std::is_floating_point_v<Stored>) {
          out[i] = std::bit_cast<int64_t>(double{stored});
        } else {
          out[i] = std::bit_cast<int64_t>(double{kernels::Half::widen(stored)});
        }
      }
    }};

class NpyTable final : public Table {
 public:
  NpyTable(const std::string& path, std::string column)
      : file_(path), header_(file_), type_(header_.integers()) {
    column_ = {.name = std::move(column),
               .kind = type_ != nullptr ? Column::Kind::integers : Column::Kind::floats,
               .is_list = header_.shape.size() > 1,
               .is_array = header_.shape.size() > 2};
    if (header_.type == "<f2") type_ = &kFloatBits<uint16_t>;
    if (header_.type == "<f4") type_ = &kFloatBits<float>;
    if (header_.type == "<f8") type_ = &kFloatBits<double>;
    if (type_ == nullptr || header_.shape.empty() || std::ranges::min(header_.shape) < 1) {
      fail("{} holds an array of type '{}' and shape ({}), but needs rows of little-endian numbers",
           path, header_.type, header_.shape_text);
    }
    auto stated = static_cast<double>(type_->bytes);
    for (const int64_t extent : header_.shape) stated *= static_cast<double>(extent);
    if (stated != static_cast<double>(numbers().size())) {
      fail("{} is truncated or damaged: its header promises {} bytes, but it has {}", path, stated,
           numbers().size());
    }
  }

  int64_t rows() const override { return header_.shape[0]; }
  std::vector<Column> columns() const override { return {column_}; }
  void keep(const std::vector<int>& /*columns*/) override {}

  void read(int /*column*/, int64_t row, std::vector<int64_t>& values) override {
    shape_.sizes.assign(header_.shape.begin() + 1, header_.shape.end());
    values.resize(std::ssize(numbers()) / type_->bytes / rows());
    type_->read(numbers(), row * std::ssize(values), std::ssize(values), values.data());
  }

 private:
  std::string_view numbers() const { return file_.bytes().substr(header_.bytes); }

  MappedFile file_;
  NpyHeader header_;
  const TokenType* type_;
  Column column_;
};

}  // namespace

std::unique_ptr<Table> open_npy_numbers(const std::string& path, const std::string& column) {
  return std::make_unique<NpyTable>(path, column);
}

}  // namespace meshc::runtime
