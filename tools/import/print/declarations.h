// The dimensions and settings at the top of a printed model. Each is declared when first asked for.
#pragma once

#include "tools/import/print/names.h"
#include "tools/import/print/text.h"

namespace meshc::importer {

struct Statement {
  std::string text;
  const Origin* origin = nullptr;
  /// Whether it lies in a stack's block.
  bool is_nested = false;
};

class Declarations {
 public:
  Declarations(const Graph& graph, const SizeRules& rules, const Roles& roles, const Names& names,
               Identifiers& identifiers)
      : graph_(graph), rules_(rules), roles_(roles), names_(names), identifiers_(identifiers) {}

  // Each gives a variable, or an expression of those.

  std::string dim(const Node& node, Letter letter) {
    return dim(names_.of(node, letter), graph_.extent(letter));
  }
  std::string dim(const std::string& name, Extent extent);
  std::string size(Extent extent);
  std::string layers(const Node& stack);
  /// The variable has the `suffix` after its name.
  std::string fixed_dim(const std::string& name, const std::string& size,
                        const std::string& suffix = "");
  std::string dropout_rate(double rate);
  std::string initializer();
  void require(const std::string& condition, const std::string& message);

  const std::vector<Statement>& statements() const { return statements_; }
  bool has_dropout() const { return has_dropout_; }

 private:
  /// Declares it unless it has been. `rest` follows the variable's name.
  std::string declare(const char* type, const std::string& name, const std::string& rest);
  std::string settable_dim(const std::string& name, int64_t size);
  std::string size_from_others(Extent extent);

  const Graph& graph_;
  const SizeRules& rules_;
  const Roles& roles_;
  const Names& names_;
  Identifiers& identifiers_;
  std::vector<Statement> statements_;
  std::map<std::string, std::string> variables_;
  std::map<std::pair<std::string, Extent>, std::string> dims_;
  std::map<std::string, int64_t> settable_;
  int depth_ = 0;
  bool has_dropout_ = false;
};

}  // namespace meshc::importer
