#include "runtime/data/workbench.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "runtime/data/block_shuffle.h"

namespace meshc::runtime {
namespace {

int32_t padding_of(const Input& input) {
  if (input.type == Type::f32)
    return std::bit_cast<int32_t>(static_cast<float>(input.role.padding));
  if (input.is_label && !input.role.pads) return kNoLabel;
  return static_cast<int32_t>(input.role.padding);
}

/// A block holds whole rows, so it may run over. The pages that none reaches take no memory.
constexpr size_t kBlockRoom = 2 * kBlockValues;

Workbench::Block fresh_block() {
  Workbench::Block block;
  block.reserve(kBlockRoom);
  block.resize(kBlockValues);
  return block;
}

}  // namespace

// A batch may straddle two mixtures.
Workbench::Workbench(const std::vector<Input>& inputs, bool mixes_blocks)
    : inputs_(inputs), slot_count_(mixes_blocks ? kMixedBlocks * 5 / 2 : 4) {}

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

const Workbench::Block& Workbench::block(const Source& source, int64_t number,
                                         const std::function<void(Block&)>& decode) {
  // All at once, so that a job's first step shows what its last will need.
  if (slots_.empty()) {
    slots_.resize(slot_count_);
    for (Slot& slot : slots_) slot.block = fresh_block();
  }
  auto slot = std::ranges::find_if(
      slots_, [&](const Slot& held) { return held.source == &source && held.number == number; });
  if (slot == slots_.end()) {
    slot = std::ranges::min_element(slots_, {}, &Slot::last_use);
    slot->source = nullptr;
    if (slot->block.capacity() > kBlockRoom) slot->block = fresh_block();
    slot->block.clear();
    decode(slot->block);
    slot->source = &source;
    slot->number = number;
  }
  slot->last_use = ++uses_;
  return slot->block;
}

void Workbench::turn_to(TableReader& reader) {
  if (active_ != nullptr && active_ != &reader) active_->rest();
  active_ = &reader;
}

}  // namespace meshc::runtime
