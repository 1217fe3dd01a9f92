// PyTorch's values share memory, and its ops may write to it. This keeps track of what each holds.
#pragma once

#include "tools/import/aten/array.h"

namespace meshc::importer {

/// A result that shares its operand's memory, so that a write to either shows in both.
struct View {
  std::function<Array(const Array& base)> read;
  /// The base, after `part` has been written to the view. Empty if that has no translation.
  std::function<Array(const Array& base, const Array& part)> write;
};

class Memory {
 public:
  /// Its contents are made when they are first read.
  explicit Memory(std::function<Array()> make) : make_(std::move(make)), root_(this) {}
  /// `base` must outlive it.
  Memory(Memory& base, View view);
  Memory(const Memory&) = delete;
  Memory& operator=(const Memory&) = delete;

  Array read();
  void write(const Array& contents);
  bool was_written() const { return root_->version_ > 0; }

  /// How many ops of the program take it as an argument. Known only of stored tensors.
  int readers = 0;
  /// A write to such a tensor happens only in training.
  bool is_stored = false;

 private:
  std::function<Array()> make_;
  Memory *root_, *base_ = nullptr;
  View view_;
  std::optional<Array> contents_;
  /// How often the root had been written when `contents_` was read.
  int version_ = 0, depth_ = 0;
};

/// By the names of a graph's values.
using Scope = std::map<std::string, Memory*>;

}  // namespace meshc::importer
