// Where rows of data come from.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "runtime/program.h"
#include "runtime/tensors/slice.h"

namespace meshc::runtime {

struct DataOptions {
  std::vector<std::string> paths;
  /// The tensor that feeds an input, where the names differ.
  std::map<std::string, std::string> columns;
  bool bytes = false;
  bool shuffle = true;
};

/// How many rows a step takes.
inline int64_t examples_of(const Input& input) {
  return whole_elements(std::span(input.shape).first(input.example_rank));
}

/// The dimensions of one row.
inline std::span<const Dimension> row_shape(const Input& input) {
  return std::span(input.shape).subspan(input.example_rank);
}

/// Numbered rows, each with values for every input. An input without examples has only row 0.
class Source {
 public:
  virtual ~Source() = default;

  virtual int64_t rows() const = 0;
  /// Elements [first, first + count) of a row of `inputs[input]`, in that input's type. Throws
  /// rather than give a value that the input may not hold. All devices' threads call it at once.
  virtual void read(int input, int64_t row, int64_t first, int64_t count, void* out) const = 0;
};

// Each source keeps a reference to `inputs`.
std::unique_ptr<Source> open_safetensors(const std::string& path, const std::vector<Input>& inputs,
                                         const DataOptions& options);
std::unique_ptr<Source> open_text(const std::string& path, const std::vector<Input>& inputs,
                                  const DataOptions& options);
std::unique_ptr<Source> open_synthetic(const std::vector<Input>& inputs, uint64_t seed);

}  // namespace meshc::runtime
