#include "runtime/data/tables/workspace.h"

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

Example& Workspace::blank_example() {
  example_source_ = nullptr;
  example_.resize(inputs_.size());
  for (size_t i = 0; i < inputs_.size(); ++i) {
    example_[i].assign(row_length(inputs_[i]), padding_of(inputs_[i]));
  }
  return example_;
}

void Workspace::read(const Source& source, int input, SampleKey sample, int64_t first,
                     int64_t count, void* out, const std::function<void(Example&)>& make) {
  const std::lock_guard lock(mutex_);
  if (example_source_ != &source || example_sample_ != sample) {
    make(blank_example());
    example_source_ = &source;
    example_sample_ = sample;
  }
  std::memcpy(out, example_[input].data() + first, count * sizeof(int32_t));
}

void Workspace::switch_to(TableReader& reader) {
  if (active_ != nullptr && active_ != &reader) active_->release_buffers();
  active_ = &reader;
}

}  // namespace meshc::runtime
