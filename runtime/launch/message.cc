#include "runtime/launch/message.h"

#include <cstdlib>

namespace meshc::runtime {

int64_t Message::number(size_t index) const {
  return std::strtoll(field(index).c_str(), nullptr, 10);
}

}  // namespace meshc::runtime
