#include "tools/import/print/model.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "tools/import/print/expressions.h"
#include "tools/import/print/ids.h"

namespace meshc::importer {
namespace {

/// A longer expression gets a variable.
constexpr size_t kLongestInlined = 56;

std::string variable_for(const Node& node, bool is_in_block) {
  static const std::map<Op, const char*> kByOp{{Op::attention, "attended"},
                                               {Op::cross_entropy, "loss"}};
  static const std::map<std::string, const char*> kByFunction{{"cos", "cosine"}, {"sin", "sine"}};
  if (!node.stored.empty()) {
    const bool is_bias = node.stored.ends_with(".bias");
    const std::string word =
        last_word(is_bias ? node.stored.substr(0, node.stored.rfind('.')) : node.stored);
    return word + (is_bias                                                    ? "_bias"
                   : node.op != Op::layer && node.stored.ends_with(".weight") ? "_weight"
                                                                              : "");
  }
  if (kByOp.contains(node.op)) return kByOp.at(node.op);
  if (kByFunction.contains(node.name)) return kByFunction.at(node.name);
  if (node.op == Op::rotate && !node.operands[0]->stored.empty())
    return last_word(node.operands[0]->stored) + "_rotated";
  const std::string& module = node.origin->module;
  if (node.type == Type::boolean) return "mask";
  return module.empty() ||
                 (is_in_block && std::isdigit(static_cast<unsigned char>(module.back())) != 0)
             ? "hidden"
             : last_word(module);
}

class ModelPrinter {
 public:
  ModelPrinter(const Graph& graph, const SizeRules& rules, const Roles& roles,
               const Printing& printing)
      : printing_(printing),
        nodes_(graph.live()),
        users_(users_among(nodes_)),
        names_(graph, nodes_, roles),
        declared_(graph, rules, roles, names_, identifiers_),
        expressions_(graph, names_, users_, declared_),
        next_token_(next_token_model(graph, nodes_, users_)) {
    std::ranges::stable_partition(nodes_, [](const Node* node) { return node->op == Op::input; });
    if (next_token_ && next_token_->labels != nullptr &&
        next_token_->labels->id < next_token_->tokens->id)
      std::iter_swap(std::ranges::find(nodes_, next_token_->labels),
                     std::ranges::find(nodes_, next_token_->tokens));
    int open = 0;
    for (const Node* node : nodes_) {
      if (node->op == Op::carried) open = node->serial;
      scopes_[node] = open;
      if (node->op == Op::stack) stacks_[std::exchange(open, 0)] = node;
    }
    for (const Node* node : nodes_) print(*node);
    print_task();
  }

  PrintedModel result() const {
    std::string body, origin;
    for (const auto* part : {&declared_.statements(), &statements_}) {
      if (!body.empty()) body += '\n';
      for (const Statement& statement : *part) body += lines_of(statement, origin);
    }
    std::string source;
    if (body.find(" conv(m, ") != std::string::npos ||
        body.find(" conv_transpose(m, ") != std::string::npos)
      source += "#include <meshc/conv_layers.h>\n";
    source += "#include <meshc/layers.h>\n";
    if (std::ranges::count(nodes_, Op::recurrence, &Node::op) > 0)
      source += "#include <meshc/recurrence.h>\n";
    if (std::ranges::count(nodes_, Op::rotate, &Node::op) > 0)
      source += "#include <meshc/rotary.h>\n";
    if (body.find("INFINITY") != std::string::npos || body.find("NAN") != std::string::npos)
      source += "\n#include <cmath>\n";
    source += fmt::format("\nusing namespace meshc;\n\nMESHC_MODEL({}, Model& m) {{\n{}}}\n",
                          Identifiers().add(printing_.name), body);
    return {source, declared_.has_dropout()};
  }

 private:
  /// A comment gives the origin of all that follows it, up to the next one or an empty line.
  std::string lines_of(const Statement& statement, std::string& last_origin) const {
    const std::string origin = statement.origin == nullptr ? "" : statement.origin->describe();
    if (statement.text.empty()) last_origin.clear();
    if (!printing_.uses_python_lines) {
      const size_t indent = statement.is_nested ? 4 : statement.text.empty() ? 0 : 2;
      const bool is_new = !origin.empty() && std::exchange(last_origin, origin) != origin;
      return (is_new ? wrapped("// " + origin, indent) : "") + wrapped(statement.text, indent);
    }
    const std::string file =
        origin.empty() ? as_word(printing_.name) + ".pt2" : origin.substr(0, origin.rfind(':'));
    const int64_t line =
        origin.empty() ? 1 : std::clamp<int64_t>(statement.origin->line, 1, INT32_MAX);
    return fmt::format("#line {} {}\n{}\n", line, quoted(file), statement.text);
  }

  void add(const std::string& text, const Node* node = nullptr) {
    if (text.empty() && (statements_.empty() || statements_.back().text.empty())) return;
    statements_.push_back({text, node == nullptr ? nullptr : node->origin, is_nested_});
  }

  std::string define(const Node& node, const std::string& name, const std::string& value) {
    std::string variable = identifiers_.add(name);
    add(fmt::format("const Tensor {} = {};", variable, value), &node);
    expressions_.values[&node] = {variable};
    return variable;
  }

  void print(const Node& node) {
    if (is_written_in_place(node)) return;
    // Inputs, computations and results each make a paragraph.
    const int paragraph = node.op == Op::input ? 0 : node.op < Op::output ? 1 : 2;
    if (paragraph > paragraph_) add("");
    paragraph_ = std::max(paragraph_, paragraph);
    switch (node.op) {
      case Op::input:
        return print_input(node);
      case Op::carried:
        if (!is_nested_) open_stack(*stacks_.at(node.serial));
        return;
      case Op::yield:
        return;
      case Op::stack:
        return close_stack(node);
      case Op::stacked: {
        const Node& stack = *node.operands[0].node;
        expressions_.values[&node] = {element(stack, expressions_.values.at(&stack).text,
                                              static_cast<size_t>(node.numbers[0]))};
        return;
      }
      case Op::minimize:
        return add(fmt::format("m.minimize({});", expressions_.tensor(node, 0)));
      case Op::assign:
        return add(fmt::format("m.assign({}, {});", expressions_.tensor(node, 0),
                               expressions_.tensor(node, 1, node.consumed)));
      case Op::output:
        return print_output(node);
      default:
        return print_value(node);
    }
  }

  void print_value(const Node& node) {
    const Expression value = expressions_.of(node);
    const std::vector<const Node*>& users = users_.at(&node);
    const bool is_logits = next_token_ && next_token_->reader->operands[0].node == &node;
    const bool is_lookup = node.op == Op::gather && node.operands[0].is(Op::parameter);
    const bool is_inlined = !is_lookup && users.size() == 1 &&
                            scopes_.at(users[0]) == scopes_.at(&node) && node.stored.empty() &&
                            !is_logits && users[0]->op != Op::minimize &&
                            value.text.size() <= kLongestInlined;
    if (is_inlined || value.is_number) {
      expressions_.values[&node] = value;
      return;
    }
    const std::string variable = define(node, variable_for(node, is_nested_), value.text);
    const auto aliases = printing_.aliases.find(node.stored);
    if (node.op != Op::parameter || aliases == printing_.aliases.end()) return;
    for (const std::string& alias : aliases->second)
      add(fmt::format("m.tied_name({}, {}, \"export the model without the tie\");", variable,
                      quoted(alias)));
  }

  /// Data has its rows first, wherever PyTorch has had the batch.
  void print_input(const Node& node) {
    Letters axes = node.produced;
    if (const int64_t batch = batch_axis(node); batch > 0)
      std::rotate(axes.begin(), axes.begin() + batch, axes.begin() + batch + 1);
    std::vector<std::string> arguments{quoted(node.name), expressions_.shape(node, axes)};
    const IdRange range = node.type == Type::i32 ? range_of(node, users_) : IdRange();
    if (node.type == Type::i32)
      arguments.push_back(range.user != nullptr ? declared_.dim(*range.user, range.letter)
                                                : declared_.fixed_dim("flag", "2"));
    if (next_token_ && next_token_->labels == &node)
      arguments.push_back(expressions_.values.at(next_token_->tokens).text);
    const bool are_labels = range.are_labels || arguments.size() == 4;
    const std::string variable = define(
        node, node.name,
        fmt::format("m.{}({})", are_labels ? "labels" : "input", fmt::join(arguments, ", ")));
    if (range.low > range.high) return;
    const bool is_any = range.low == -INT32_MAX && range.high == INT32_MAX;
    add(fmt::format("m.allow_ids({}{});", variable,
                    is_any ? "" : ", " + number(range.low) + ", " + number(range.high)));
  }

  void print_output(const Node& node) {
    // Lines of metrics and of predictions have these keys already.
    const bool is_taken = node.name == (node.consumed.empty() ? "examples" : "row");
    const std::string name = quoted(node.name + (is_taken ? "_" : ""));
    if (node.consumed.empty())
      return add(fmt::format("m.metric({}, {});", name, expressions_.tensor(node, 0)));
    add(fmt::format("m.predict({}, {});", name, expressions_.in_order(node, 0, node.consumed)));
  }

  static std::string element(const Node& stack, const std::string& variable, size_t i) {
    return stack.operands.size() == 1 ? variable : fmt::format("{}[{}]", variable, i);
  }

  static std::string one_or_all(const std::vector<std::string>& tensors) {
    return tensors.size() == 1 ? tensors[0] : "std::vector" + braced(tensors);
  }

  void open_stack(const Node& stack) {
    const bool carries_one = stack.operands.size() == 1;
    const std::string argument = identifiers_.add(carries_one ? "x" : "carried");
    std::vector<std::string> starts;
    for (const Term& yield : stack.operands) {
      const Node& carried = *yield->operands[0].node;
      expressions_.values[&carried] = {element(stack, argument, starts.size())};
      starts.push_back(expressions_.tensor(carried, 0, carried.consumed));
    }
    const std::string result = identifiers_.add(last_word(stack.name) + "_out"),
                      type = carries_one ? "Tensor" : "std::vector<Tensor>";
    expressions_.values[&stack] = {result};
    add("");
    add(fmt::format("const {0} {1} = m.stack({2}, {3}, [&](const {0}& {4}) {{", type, result,
                    declared_.layers(stack), one_or_all(starts), argument));
    is_nested_ = true;
  }

  void close_stack(const Node& stack) {
    std::vector<std::string> results;
    results.reserve(stack.operands.size());
    for (const Term& yield : stack.operands)
      results.push_back(expressions_.tensor(*yield.node, 1, yield->consumed));
    add(fmt::format("return {};", one_or_all(results)), stack.operands[0]->operands[1].node);
    is_nested_ = false;
    add("});");
    add("");
  }

  void print_task() {
    if (next_token_) {
      const auto [tokens, reader, labels] = *next_token_;
      const std::string& ids = expressions_.values.at(tokens).text;
      const bool keeps_names = std::ranges::all_of(tokens->produced, [&](Letter own) {
        return std::ranges::any_of(reader->consumed, [&](Letter l) {
          return names_.of(*reader, l) == names_.of(*tokens, own);
        });
      });
      if (keeps_names)
        add(fmt::format("m.generate({{.tokens = {}, .logits = {}}});", ids,
                        expressions_.tensor(*reader, 0, reader->consumed)));
      if (labels != nullptr && std::ranges::count(nodes_, Op::input, &Node::op) == 2)
        add(fmt::format("m.from_documents({}, {});", ids, expressions_.values.at(labels).text));
    }
    std::vector<std::string> rules;
    if (names_.has("batch")) rules.emplace_back("batch:batch");
    std::set<std::string> split;
    for (const std::string dim : {"heads", "d_ff", "vocab"}) {
      if (names_.has(dim) && can_split(dim, split)) split.insert(dim);
    }
    for (const std::string& dim : split) rules.push_back(dim + ":model");
    add(fmt::format("m.layout(\"{}\");", fmt::join(rules, ",")));
  }

  /// Over the mesh dimension that splits `others`.
  bool can_split(const std::string& dim, const std::set<std::string>& others) const {
    return std::ranges::none_of(nodes_, [&](const Node* node) {
      if (is_written_in_place(*node) || node->op == Op::stack) return false;
      const auto has_any = [&](const Letters& letters, const std::set<std::string>& names) {
        return std::ranges::any_of(letters,
                                   [&](Letter l) { return names.contains(names_.of(*node, l)); });
      };
      const bool needs_whole = node->op == Op::select || node->op == Op::concat;
      const Letters met = node->all_letters();
      return (needs_whole && has_any(node->consumed, {dim})) ||
             (has_any(met, {dim}) && has_any(met, others));
    });
  }

  const Printing& printing_;
  std::vector<const Node*> nodes_;
  Users users_;
  Names names_;
  Identifiers identifiers_;
  Declarations declared_;
  Expressions expressions_;
  std::optional<NextToken> next_token_;
  /// By their serial numbers, which are 0 outside any stack.
  std::unordered_map<const Node*, int> scopes_;
  std::map<int, const Node*> stacks_;
  std::vector<Statement> statements_;
  bool is_nested_ = false;
  int paragraph_ = 0;
};

}  // namespace

PrintedModel print_model(const Graph& graph, const SizeRules& rules, const Roles& roles,
                         const Printing& printing) {
  return ModelPrinter(graph, rules, roles, printing).result();
}

}  // namespace meshc::importer
