// After the signature come the rows' cells, each a length and that many values, all of 32 bits.
// Then come the offset of every 64th row, a footer in JSON, and the footer's length.
#include "runtime/data/formats/tokenized.h"

#include <nlohmann/json.hpp>

#include "runtime/base/messages.h"
#include "runtime/data/formats/token_type.h"

namespace meshc::runtime {
namespace {

constexpr int64_t kRowsBetweenOffsets = 64;

}  // namespace

TokenizedText::TokenizedText(const std::string& path) : file_(path) {
  const int64_t length_at = std::ssize(file_.bytes()) - 8;
  const auto length = load<int32_t>(bytes_at(length_at, 8), 0);
  try {
    const nlohmann::json footer = nlohmann::json::parse(bytes_at(length_at - length, length));
    footer.at("rows").get_to(rows_);
    footer.at("columns").get_to(columns_);
    footer.at("labels").get_to(labels_);
  } catch (const nlohmann::json::exception&) {
    refuse();
  }
  offsets_at_ = length_at - length - (rows_ + kRowsBetweenOffsets - 1) / kRowsBetweenOffsets * 8;
}

void TokenizedText::read(int column, int64_t row, std::vector<int64_t>& values) const {
  auto cell = load<int64_t>(bytes_at(offsets_at_ + row / kRowsBetweenOffsets * 8, 8), 0);
  const auto bytes_of_values = [&] { return 4 * int64_t{load<int32_t>(bytes_at(cell, 4), 0)}; };
  for (int64_t left = row % kRowsBetweenOffsets * std::ssize(columns_) + column; left > 0; --left) {
    cell += 4 + bytes_of_values();
  }
  const int64_t count = bytes_of_values();
  const std::string_view bytes = bytes_at(cell + 4, count);
  values.resize(count / 4);
  kTokenType<int32_t>.read(bytes, 0, std::ssize(values), values.data());
}

std::string_view TokenizedText::bytes_at(int64_t offset, int64_t count) const {
  if (offset < 0 || count < 0 || count > std::ssize(file_.bytes()) - offset) refuse();
  return file_.bytes().substr(offset, count);
}

void TokenizedText::refuse() const {
  fail("{} is damaged; delete it, and its text is tokenized again", file_.path());
}

}  // namespace meshc::runtime
