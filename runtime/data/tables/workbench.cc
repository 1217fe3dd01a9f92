#include "runtime/data/tables/workbench.h"

#include <bit>
#include <cstring>

namespace meshc::runtime {
namespace {

int32_t padding_of(const Input& input) {
  if (input.type == Type::f32)
    return std::bit_cast<int32_t>(static_cast<float>(input.role.padding));
  if (input.is_label && !input.role.pads) return kNoLabel;
  return static_cast<int32_t>(input.role.padding);
}

}  // namespace

Example& Workbench::blank_example() {
  example_source_ = nullptr;
  example_.resize(inputs_.size());
  for (size_t i = 0; i < inputs_.size(); ++i) {
    example_[i].assign(row_length(inputs_[i]), padding_of(inputs_[i]));
  }
  return example_;
}

void Workbench::read(const Source& source, int input, Pick pick, int64_t first, int64_t count,
                     void* out, const std::function<void(Example&)>& make) {
  const std::lock_guard lock(mutex_);
  if (example_source_ != &source || example_pick_ != pick) {
    make(blank_example());
    example_source_ = &source;
    example_pick_ = pick;
  }
  std::memcpy(out, example_[input].data() + first, count * sizeof(int32_t));
}

void Workbench::turn_to(TableReader& reader) {
  if (active_ != nullptr && active_ != &reader) active_->rest();
  active_ = &reader;
}

}  // namespace meshc::runtime
