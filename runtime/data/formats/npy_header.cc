#include "runtime/data/formats/npy_header.h"

#include <sstream>

#include "runtime/base/messages.h"

namespace meshc::runtime {
namespace {

std::string_view between(std::string_view text, std::string_view start, char end) {
  const size_t found = text.find(start);
  if (found == std::string_view::npos) return {};
  text.remove_prefix(found + start.size());
  return text.substr(0, text.find(end));
}

}  // namespace

/// It is the text {'descr': '<u2', 'fortran_order': False, 'shape': (3, 4), }.
NpyHeader::NpyHeader(const MappedFile& file) {
  constexpr size_t kVersionAt = 6, kLengthAt = 8, kFewestBytes = 12;
  const std::string_view all = file.bytes();
  if (!all.starts_with("\x93NUMPY") || all.size() < kFewestBytes) {
    fail("{} is truncated, or not what numpy.save writes", file.path());
  }
  bytes = kLengthAt + (all[kVersionAt] == 1 ? 2 + size_t{load<uint16_t>(all, kLengthAt)}
                                            : 4 + size_t{load<uint32_t>(all, kLengthAt)});
  if (bytes > all.size()) fail("{} is truncated within its header", file.path());
  const std::string_view header = all.substr(0, bytes);
  type = between(header, "'descr': '", '\'');
  shape_text = between(header, "'shape': (", ')');
  std::istringstream extents{std::string(shape_text)};
  for (int64_t extent = 0; extents >> extent; extents.ignore()) shape.push_back(extent);
  if (shape.size() > 1 && between(header, "'fortran_order': ", ',') != "False") {
    fail("{} is stored by columns; save numpy.ascontiguousarray of the array", file.path());
  }
}

const TokenType* NpyHeader::integers() const {
  if (type.size() != 3 || type[0] == '>' || (type[1] != 'i' && type[1] != 'u')) return nullptr;
  return token_type_named(fmt::format("{}int{}", type[1] == 'u' ? "u" : "", 8 * (type[2] - '0')));
}

}  // namespace meshc::runtime
