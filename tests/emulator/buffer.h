// Device memory for tests. Each buffer is an allocation of its own, so its bounds are checked.
#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

#include "tests/emulator/machine.h"
#include "tests/emulator/memory.h"
#include "tests/emulator/streams.h"

namespace meshc::emulator {

template <class T>
class Buffer {
 public:
  /// Holds what fresh memory holds.
  explicit Buffer(size_t count)
      : count_(count), data_(static_cast<T*>(allocate(current_gpu(), count * sizeof(T)))) {}
  explicit Buffer(const std::vector<T>& values) : Buffer(values.size()) {
    std::ranges::copy(values, data_);
  }
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer() {
    finish_all_streams();
    release(data_);
  }

  /// Null if the buffer is empty.
  T* get() const { return count_ == 0 ? nullptr : data_; }

  std::vector<T> read() const {
    finish_all_streams();
    return {data_, data_ + count_};
  }

 private:
  size_t count_;
  T* data_;
};

}  // namespace meshc::emulator
