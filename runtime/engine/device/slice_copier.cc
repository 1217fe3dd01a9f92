#include "runtime/engine/device/slice_copier.h"

#include <algorithm>

#include "runtime/base/tensors/values.h"
#include "runtime/base/types.h"

namespace meshc::runtime {
namespace {

constexpr int64_t kElementBytes = 4;
/// A chunk is still in the cache when it is copied.
constexpr int64_t kChunkElements = 1 << 19;

}  // namespace

void SliceCopier::upload(int64_t offset, const Slice& slice, const Visit& fill, Type type) {
  const int64_t chunk = std::min(slice.elements(), kChunkElements);
  std::byte* buffer = reserve(chunk);
  for (int64_t begin = 0; begin < slice.elements(); begin += chunk) {
    const int64_t end = std::min(begin + chunk, slice.elements());
    const auto place = [&](int64_t local) { return buffer + (local - begin) * kElementBytes; };
    std::byte* filled = buffer;
    slice.for_each_run(begin, end, [&](const Run& run) {
      std::fill(filled, place(run.local), std::byte{0});
      fill(run, place(run.local));
      filled = place(run.local + run.count);
    });
    std::fill(filled, place(end), std::byte{0});
    const void* elements = buffer;
    if (size_of(type) != kElementBytes) {
      rounded_.resize(end - begin);
      round_to(type, reinterpret_cast<const float*>(buffer), end - begin, rounded_.data());
      elements = rounded_.data();
    }
    device_->write(offset + begin * size_of(type), elements, (end - begin) * size_of(type));
  }
}

void SliceCopier::download(int64_t offset, const Slice& slice, Range part, const Visit& take) {
  const int64_t chunk = std::min(part.size(), kChunkElements);
  std::byte* buffer = reserve(chunk);
  for (int64_t begin = part.begin; begin < part.end; begin += chunk) {
    const int64_t end = std::min(begin + chunk, part.end);
    device_->read(offset + begin * kElementBytes, buffer, (end - begin) * kElementBytes);
    slice.for_each_run(begin, end, [&](const Run& run) {
      take(run, buffer + (run.local - begin) * kElementBytes);
    });
  }
}

std::byte* SliceCopier::reserve(int64_t elements) {
  if (std::ssize(buffer_) < elements * kElementBytes) buffer_.resize(elements * kElementBytes);
  return buffer_.data();
}

}  // namespace meshc::runtime
