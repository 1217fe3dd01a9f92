// Moves slices of 4-byte elements between a device and the host, through a buffer of bounded size.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

#include "runtime/base/tensors/range.h"
#include "runtime/base/tensors/slice.h"
#include "runtime/engine/device/device.h"

namespace meshc::runtime {

class SliceCopier {
 public:
  /// Is given a run and the place of its elements on the host.
  using Visit = std::function<void(const Run&, void* values)>;

  explicit SliceCopier(Device& device) : device_(&device) {}

  /// Sets the slice at `offset` to what `fill` gives, and its padding to zero. For a slice of
  /// 16 bits it gives floats.
  void upload(int64_t offset, const Slice& slice, const Visit& fill, Type type = Type::f32);

  /// Shows `take` that part of the slice at `offset`, without its padding.
  void download(int64_t offset, const Slice& slice, Range part, const Visit& take);

 private:
  std::byte* reserve(int64_t elements);

  Device* device_;
  std::vector<std::byte> buffer_;
  std::vector<uint16_t> rounded_;
};

}  // namespace meshc::runtime
