// What the rule for an ATen op sees of one of its calls, and the tables of rules.
#pragma once

#include "tools/import/aten/memory.h"

namespace meshc::importer {

/// Arguments go by the names of the op's schema. A program omits those that have their defaults.
class Invocation {
 public:
  Invocation(Graph& graph, const ExportedGraph& exported, const ExportedNode& node,
             const Scope& scope)
      : graph(graph), exported_(exported), node_(node), scope_(scope) {}

  Graph& graph;

  bool has(std::string_view name) const;
  /// A number becomes an array without axes.
  Array array(std::string_view name) const { return array_of(item(name)); }
  /// By its position among the arguments.
  Array operand(size_t position = 0) const;
  bool is_complex(size_t position) const;
  std::vector<std::optional<Array>> optional_arrays(std::string_view name) const;
  std::vector<Array> arrays(std::string_view name) const;
  /// For an op that changes an argument, or must know who else reads it.
  Memory& memory(std::string_view name) const { return *scope_.at(item(name).name); }

  double real(std::string_view name, std::optional<double> usual = {}) const;
  int64_t integer(std::string_view name, std::optional<int64_t> usual = {}) const;
  bool flag(std::string_view name, bool usual = false) const { return real(name, usual) != 0; }
  std::vector<double> reals(std::string_view name) const;
  Sizes integers(std::string_view name, Sizes usual = {}) const;
  std::string text(std::string_view name, const std::string& usual = "") const;

  /// What PyTorch found.
  const TensorMeta& result(size_t position = 0) const;
  Type type() const { return result().type; }
  size_t results() const { return node_.results.size(); }
  /// Whether the result of a view that may copy, such as `reshape` or `to`, shares the memory.
  bool keeps_memory() const;

  /// `function` of the operands' terms, once they have `type` and one shape.
  Array map(const std::vector<Array>& operands, Type type,
            const std::function<Term(std::vector<Term>)>& function) const;

 private:
  const Argument* find(std::string_view name) const;
  const Item& item(std::string_view name) const;
  Array array_of(const Item& item) const;

  const ExportedGraph& exported_;
  const ExportedNode& node_;
  const Scope& scope_;
};

/// It may be fewer than the op has. The others are then unsupported, if anything reads them.
struct Results {
  Results(Array array) : arrays{std::move(array)} {}
  Results(std::vector<Array> arrays) : arrays(std::move(arrays)) {}
  std::vector<Array> arrays;
};

/// By the op's name, without its overload, or the underscore of an op that works in place.
using Rules = std::map<std::string, std::function<Results(const Invocation&)>>;
using ViewRules = std::map<std::string, std::function<std::vector<View>(const Invocation&)>>;

ViewRules view_rules();
Rules activation_rules();
Rules arithmetic_rules();
Rules attention_rules();
Rules complex_rules();
Rules convolution_rules();
Rules creation_rules();
Rules indexing_rules();
Rules interpolation_rules();
Rules loss_rules();
Rules movement_rules();
Rules normalization_rules();
Rules product_rules();
Rules recurrence_rules();
Rules reduction_rules();

/// For an op that reads or gives complex numbers, one over their parts: itself if it only moves
/// them, and otherwise "complex." and its name.
std::optional<ExportedNode> on_complex_parts(const ExportedGraph& graph, const ExportedNode& node);

}  // namespace meshc::importer
