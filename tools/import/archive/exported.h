// A torch.export.ExportedProgram, as its archive describes it.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "tools/import/archive/archive.h"

namespace meshc::importer {

using Sizes = std::vector<int64_t>;

/// In the order in which they promote.
enum class Type : uint8_t { boolean, i32, f32 };

/// A symbolic number counts as a tensor without axes.
struct TensorMeta {
  /// As safetensors names it. Empty for one that meshc lacks, such as a float of 8 bits.
  std::string dtype;
  Type type = Type::f32;
  /// A symbolic size is that of the sample, and one that depends on the data is 2.
  Sizes sizes, strides;
  int64_t offset = 0;
  bool is_trained = false, has_values = true, depends_on_data = false;
  /// The other fields then describe its parts, which lie along a last axis.
  bool is_complex = false;

  int64_t elements() const;
  bool is_contiguous() const;
  bool operator==(const TensorMeta&) const = default;
};

struct ExportedGraph;

/// A tensor, a number, or a symbolic number, which has a name and the sample's value.
struct Item {
  std::string name;
  double number = 0;
  Type type = Type::i32;
  bool is_none = false;
};

struct Argument {
  std::string name;
  /// None has no item.
  std::vector<Item> items;
  std::string text;
  std::shared_ptr<ExportedGraph> graph;
};

/// Where in Python an op was called.
struct Origin {
  std::string file;
  int64_t line = 0;
  /// As `named_modules()` names it.
  std::string module;

  /// As in "model.py:12", in characters that are safe anywhere.
  std::string describe() const;
};

struct ExportedNode {
  /// As in "aten.add.Tensor".
  std::string target;
  std::vector<Argument> arguments;
  std::vector<std::string> results;
  Origin origin;
};

struct ExportedGraph {
  std::vector<std::string> inputs, outputs;
  std::vector<ExportedNode> nodes;
  std::map<std::string, TensorMeta> tensors;
};

/// A parameter, a buffer or a constant.
struct Stored {
  enum class Kind : uint8_t { parameter, persistent_buffer, constant };
  Kind kind;
  std::string name;
  /// The other names of a tied tensor.
  std::vector<std::string> aliases;
  /// The graph's inputs that stand for it.
  std::vector<std::string> values;
  TensorMeta meta;
  /// The archive's entry for its storage.
  std::string entry;
};

/// A value of the graph, under the name that Python gives it.
struct Port {
  std::string name, value;
};

struct ExportedProgram {
  ExportedGraph graph;
  std::vector<Stored> stored;
  /// Outputs that are nested, as a cache is, are left out.
  std::vector<Port> inputs, outputs;
  /// In a decomposed program: the next values of buffers.
  std::vector<Port> mutations;
};

/// Every stored tensor is known to lie within its entry.
ExportedProgram read_program(const Archive& archive);

}  // namespace meshc::importer
