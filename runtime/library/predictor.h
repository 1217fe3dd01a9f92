// Predicts with the caller's tensors.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "runtime/engine/engine.h"
#include "runtime/library/api.h"

namespace meshc::runtime {

/// Describes tensors without data. The names must outlive it.
class TensorList {
 public:
  void add(const std::string& name, Type type, bool has_rows, std::span<const Dimension> row);
  std::span<const meshc_tensor> tensors() const { return tensors_; }

 private:
  std::vector<std::vector<int64_t>> shapes_;
  std::vector<meshc_tensor> tensors_;
};

/// Calls `predict` on tensors of any number of rows.
class Predictor {
 public:
  /// Keeps a reference to `function`.
  explicit Predictor(const Function& function);

  std::span<const meshc_tensor> inputs() const { return inputs_.tensors(); }
  std::span<const meshc_tensor> outputs() const { return outputs_.tensors(); }

  /// Checks every shape and value first.
  void predict(Engine& engine, std::span<const meshc_tensor> inputs,
               std::span<const meshc_tensor> outputs) const;

 private:
  const Function& function_;
  std::vector<Output> predictions_;
  TensorList inputs_, outputs_;
};

}  // namespace meshc::runtime
