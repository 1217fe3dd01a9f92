// A graph does not say that the 32 in `total / 32` was `len(x)`. So a size stays fixed wherever a
// number in the graph could have come from it.
#include "tools/import/recover/size_rules.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <unordered_set>

#include "tools/import/aten/array.h"
#include "tools/import/recover/passes.h"

namespace meshc::importer {
namespace {

/// The count that `value` is, perhaps with an epsilon added, or else 0.
int64_t as_count(double value) {
  const double count = std::round(value);
  return count > 1 && count < 0x1p50 && std::abs(value - count) < 2e-3 + (1e-6 * count)
             ? static_cast<int64_t>(count)
             : 0;
}

/// Whether `number` is what code commonly makes of one `size`.
bool is_function_of(double number, int64_t size) {
  const double x = std::abs(number);
  const std::array inverses{
      x, 1 / x, x * x, 1 / (x * x), std::exp(x), std::numbers::pi / x, 2 * std::numbers::pi / x};
  return std::ranges::any_of(inverses, [&](double value) { return as_count(value) == size; });
}

bool is_reduction(const Node& node) {
  return node.op == Op::reduce || node.op == Op::product || node.op == Op::cross_entropy;
}

}  // namespace

SizeRules::SizeRules(const Graph& graph) : graph_(graph), inputs_(input_extents(graph)) {
  const std::vector<const Node*> nodes = graph.live();
  for (const Node* node : nodes) {
    for (const Letter letter : node->all_letters())
      sizes_.insert(std::max<int64_t>(graph.size(letter), 1));
    if (node->op == Op::layer) weights_.insert(graph.extent(node->consumed[0]));
    for (const Letter letter : node->op == Op::parameter ? node->produced : Letters())
      weights_.insert(graph.extent(letter));
  }
  resolve_definitions();
  for (const auto& [extent, origin] : graph.extents.pins()) add_pin(extent, origin);
  for (const auto& [extent, formula] : graph.extents.definitions()) {
    if (!is_of_weights(graph.extents.find(extent))) continue;
    const auto stored =
        std::ranges::find_if(nodes, [&, own = graph.extents.find(extent)](const Node* node) {
          return !node->stored.empty() && std::ranges::any_of(node->produced, [&](Letter l) {
            return graph.extent(l) == own;
          });
        });
    add_pin(extent, (*stored)->origin);
    for (const Extent term : formula.terms) add_pin(term, (*stored)->origin);
  }
  pin_by_literals(nodes);
  pin_by_loose_extents(nodes);
  pin_by_batch_use(nodes);
}

const Formula* SizeRules::formula(Extent extent) const {
  const auto found = formulas_.find(extent);
  return found == formulas_.end() ? nullptr : &found->second;
}

const Origin* SizeRules::pin(Extent extent) const {
  const auto found = pins_.find(extent);
  return found == pins_.end() ? nullptr : found->second;
}

void SizeRules::resolve_definitions() {
  // What a formula has read is never defined later, so none can lead back to itself.
  std::set<Extent> read;
  for (const auto& [given, formula] : graph_.extents.definitions()) {
    const Extent extent = graph_.extents.find(given);
    for (const Extent term : formula.terms) {
      for (const Extent factor : graph_.extents.factors(term)) read.insert(factor);
    }
    if (!is_of_input(extent) && !is_of_weights(extent) && !read.contains(extent) &&
        graph_.extents.factors(extent).size() == 1)
      formulas_.try_emplace(extent, formula);
  }
}

void SizeRules::add_pin(Extent extent, const Origin* origin) {
  for (std::vector<Extent> pending{extent}; !pending.empty();) {
    extent = graph_.extents.find(pending.back());
    pending.pop_back();
    if (!pins_.try_emplace(extent, origin).second) continue;
    const std::vector<Extent> sources =
        formula(extent) != nullptr ? formula(extent)->terms : graph_.extents.factors(extent);
    pending.insert(pending.end(), sources.begin(), sources.end());
  }
}

/// Such as batch * (length - 1) * features.
bool SizeRules::is_multiple(int64_t count, int64_t size) const {
  return count > 0 && size > 1 && count % size == 0 &&
         std::ranges::any_of(sizes_, [&](int64_t other) {
           return count / size % other == 0 && sizes_.contains(count / size / other);
         });
}

bool SizeRules::may_come_from(double number, bool is_factor, Extent extent) const {
  const int64_t size = graph_.extents.size(extent),
                count = as_count(std::max(std::abs(number), 1 / std::abs(number)));
  if (is_of_weights(extent))
    return size > 2 &&
           (is_factor ? is_function_of(number, size) : number == static_cast<double>(size));
  if (is_factor)
    return is_function_of(number, size) || is_multiple(count, size) || is_multiple(count, size - 1);
  const int64_t term = as_count(std::abs(number));
  return as_count(std::exp(std::abs(number))) == size ||
         (term > 0 && (term == size || term == size - 1 || term == size / 2));
}

void SizeRules::pin_by_literals(const std::vector<const Node*>& nodes) {
  std::set<Extent> settable = inputs_;
  settable.insert(weights_.begin(), weights_.end());
  for (const auto& [extent, formula] : formulas_) settable.insert(extent);
  // Totals are of any reduction over the examples, and sums those that grow with their number.
  bool counts_examples = false;
  std::unordered_set<const Node*> totals, sums;
  for (const Node* node : nodes) {
    const auto reads = [&](const auto& set) {
      return std::ranges::any_of(node->operands,
                                 [&](const Term& x) { return set.contains(x.node); });
    };
    const bool is_over_batch = std::ranges::any_of(united(node->consumed, node->produced),
                                                   [&](Letter l) { return graph_.is_batch(l); });
    const bool adds_examples = is_over_batch && (node->op == Op::product || node->name == "sum");
    counts_examples |= adds_examples || (is_over_batch && node->op == Op::iota);
    if ((is_over_batch && is_reduction(*node)) || reads(totals)) totals.insert(node);
    const bool is_ratio = node->name == "/" && !node->operands[1].is(Op::literal);
    if ((adds_examples && node->results().empty()) || (reads(sums) && !is_ratio)) sums.insert(node);
  }
  std::set<std::tuple<double, bool, bool>> seen;
  for (const Node* node : nodes) {
    if (node->op == Op::attention &&
        !is_function_of(node->numbers[Attention::scale], graph_.size(node->consumed[2])))
      add_pin(graph_.extent(node->consumed[2]), node->origin);
    for (const Term& operand : node->op == Op::pointwise ? node->operands : std::vector<Term>()) {
      if (!operand.is(Op::literal) || operand.is_literal(kNoLabel) ||
          std::isnan(operand->numbers[0]) || graph_.fitted.contains(operand->numbers[0]))
        continue;
      const bool is_factor = node->name == "*" || node->name == "/",
                 may_count_examples = counts_examples || totals.contains(node);
      if (is_factor && sums.contains(node)) add_pin(graph_.batch(), node->origin);
      if (!seen.emplace(operand->numbers[0], is_factor, may_count_examples).second) continue;
      for (const Extent extent : settable) {
        if (may_come_from(operand->numbers[0], is_factor, extent) &&
            (extent != graph_.batch() || may_count_examples))
          add_pin(extent, node->origin);
      }
    }
  }
}

/// Such as that of arange(2 * length - 1), which no op ties to `length`.
void SizeRules::pin_by_loose_extents(const std::vector<const Node*>& nodes) {
  for (const Node* node : nodes) {
    for (const Letter letter : node->op == Op::size ? Letters() : node->all_letters()) {
      const Extent loose = graph_.extent(letter);
      const bool has_factors = graph_.extents.factors(loose).size() > 1;
      if (is_of_input(loose) && has_factors) add_pin(loose, node->origin);
      if (is_of_input(loose) || is_of_weights(loose) || has_factors || formula(loose) != nullptr ||
          pin(loose) != nullptr)
        continue;
      const int64_t own = graph_.size(letter);
      const bool is_counted =
          node->op == Op::iota || (node->name == "sum" && !node->operands[0].has(letter));
      for (const Extent extent : inputs_) {
        const int64_t size = graph_.extents.size(extent);
        const bool is_near = std::abs(own - size) <= 1 || std::abs(own - (2 * size)) <= 1;
        if (own > 1 &&
            ((is_counted && (own == size || (node->op != Op::iota && is_multiple(own, size)))) ||
             (is_near && extent != graph_.batch())))
          add_pin(extent, node->origin);
      }
    }
  }
}

void SizeRules::pin_by_batch_use(const std::vector<const Node*>& nodes) {
  for (const Node* node : nodes) {
    const auto count =
        std::ranges::count_if(node->produced, [&](Letter l) { return graph_.is_batch(l); });
    const bool sums =
        (node->op == Op::product || node->name == "sum") &&
        std::ranges::any_of(node->consumed, [&](Letter l) { return graph_.is_batch(l); });
    // A division by a batch of 1 leaves no trace.
    const int64_t size = graph_.batch() < 0 ? 0 : graph_.extents.size(graph_.batch());
    if ((node->op == Op::input && (count > 1 || (count == 1 && size == 1))) ||
        (node->op == Op::parameter && count > 0) || (sums && size == kMarkedBatch)) {
      add_pin(graph_.batch(), node->origin);
    }
  }
}

}  // namespace meshc::importer
