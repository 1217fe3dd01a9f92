// A graph does not say that the 32 in `total / 32` was `len(x)`. So a size stays fixed wherever a
// number in the graph could have come from it.
#include "tools/import/recover/size_rules.h"

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "tools/import/aten/array.h"
#include "tools/import/recover/passes.h"

namespace meshc::importer {
namespace {

/// The counts that `number` is, or is the inverse, the root or the inverse root of.
std::set<int64_t> counts_behind(double number) {
  std::set<int64_t> counts;
  for (const double power : {1, -1, 2, -2}) {
    const double value = std::pow(std::abs(number), power), count = std::round(value);
    if (count > 1 && count < 0x1p50 && std::abs(value - count) < 1e-6 * count)
      counts.insert(static_cast<int64_t>(count));
  }
  return counts;
}

bool is_reduction(const Node& node) {
  return node.op == Op::reduce || node.op == Op::product || node.op == Op::cross_entropy;
}

}  // namespace

SizeRules::SizeRules(const Graph& graph) : graph_(graph), inputs_(input_extents(graph)) {
  const std::vector<const Node*> nodes = graph.live();
  for (const Node* node : nodes) {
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

void SizeRules::pin_by_literals(const std::vector<const Node*>& nodes) {
  std::set<int64_t> sizes{1};
  std::set<Extent> derived;
  bool counts_examples = false;
  std::unordered_set<const Node*> totals;
  for (const Node* node : nodes) {
    const bool is_over_batch = std::ranges::any_of(united(node->consumed, node->produced),
                                                   [&](Letter l) { return graph_.is_batch(l); });
    counts_examples |=
        is_over_batch && (node->op == Op::iota || node->op == Op::product || node->name == "sum");
    if ((is_over_batch && is_reduction(*node)) ||
        std::ranges::any_of(node->operands, [&](const Term& x) { return totals.contains(x.node); }))
      totals.insert(node);
    for (const Letter letter : node->all_letters()) {
      sizes.insert(graph_.size(letter));
      if (formula(graph_.extent(letter)) != nullptr) derived.insert(graph_.extent(letter));
    }
  }
  sizes.erase(0);
  // Such as batch * (length - 1) * features.
  const auto is_multiple = [&](int64_t count, int64_t size) {
    return size > 1 && count % size == 0 && std::ranges::any_of(sizes, [&](int64_t other) {
             return count / size % other == 0 && sizes.contains(count / size / other);
           });
  };
  std::set<std::tuple<int64_t, bool, bool, bool>> seen;
  for (const Node* node : nodes) {
    std::vector<double> numbers;
    for (const Term& operand : node->op == Op::pointwise ? node->operands : std::vector<Term>()) {
      if (operand.is(Op::literal) && !operand.is_literal(kNoLabel))
        numbers.push_back(operand->numbers[0]);
    }
    if (node->op == Op::attention &&
        !counts_behind(node->numbers[Attention::scale]).contains(graph_.size(node->consumed[2])))
      add_pin(graph_.extent(node->consumed[2]), node->origin);
    const bool scales = node->name == "*" || node->name == "/",
               may_count_examples = counts_examples || totals.contains(node);
    for (const double number : numbers) {
      for (const int64_t count : counts_behind(number)) {
        if (!scales && static_cast<double>(count) != std::abs(number)) continue;
        const bool is_root = std::abs(std::log(std::abs(number))) < 0.75 * std::log(count);
        if (!seen.emplace(count, scales, is_root, may_count_examples).second) continue;
        for (const auto* extents : {&inputs_, &derived, &weights_}) {
          for (const Extent extent : *extents) {
            const int64_t size = graph_.extents.size(extent);
            const bool is_related =
                is_of_weights(extent)
                    ? size == count && size > 2
                    : size == count || (!is_root && size == count + 1) ||
                          (scales && !is_root &&
                           (is_multiple(count, size) || is_multiple(count, size - 1)));
            if (is_related && (extent != graph_.batch() || may_count_examples))
              add_pin(extent, node->origin);
          }
        }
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
      for (const Extent extent : inputs_) {
        const int64_t size = graph_.extents.size(extent), own = graph_.size(letter);
        const bool is_related = extent == graph_.batch()
                                    ? own == size && node->op == Op::iota
                                    : std::abs(own - size) <= 1 || std::abs(own - (2 * size)) <= 1;
        if (is_related && own > 1) add_pin(extent, node->origin);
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
