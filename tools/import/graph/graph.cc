#include "tools/import/graph/graph.h"

#include <algorithm>

#include "tools/import/graph/arithmetic.h"

namespace meshc::importer {
namespace {

constexpr std::array kSlidingLists{&Sliding::taps,     &Sliding::stride,
                                   &Sliding::padding,  &Sliding::padding_after,
                                   &Sliding::dilation, &Sliding::output_padding};

void relabel(Letters& letters, const Letters& from, const Letters& to) {
  for (Letter& letter : letters) {
    if (const auto found = std::ranges::find(from, letter); found != from.end())
      letter = to[found - from.begin()];
  }
}

}  // namespace

bool has(const Letters& letters, Letter letter) {
  return std::ranges::find(letters, letter) != letters.end();
}

Letters without(Letters letters, const Letters& gone) {
  std::erase_if(letters, [&](Letter letter) { return has(gone, letter); });
  return letters;
}

Letters united(Letters a, const Letters& b) {
  for (const Letter letter : b) {
    if (!has(a, letter)) a.push_back(letter);
  }
  return a;
}

bool Term::is(Op op, std::string_view name) const {
  return node->op == op && (name.empty() || node->name == name);
}

bool Term::is_literal(double value) const { return is(Op::literal) && node->numbers[0] == value; }

Graph& Term::graph() const { return *node->graph; }

Call Term::open() const {
  Call call = static_cast<const Call&>(*node);
  const Letters from = united(call.results(), call.all_letters());
  Letters to = letters;
  while (to.size() < from.size()) to.push_back(graph().letter_like(from[to.size()]));
  for (Term& operand : call.operands) relabel(operand.letters, from, to);
  relabel(call.consumed, from, to);
  relabel(call.produced, from, to);
  return call;
}

Term Term::relabelled(const Letters& from, const Letters& to) const {
  Term term = *this;
  relabel(term.letters, from, to);
  return term;
}

Letters Call::results() const {
  Letters letters;
  for (const Term& operand : operands) letters = united(std::move(letters), operand.letters);
  return united(without(std::move(letters), without(consumed, produced)), produced);
}

Letters Call::all_letters() const { return united(results(), consumed); }

std::vector<double> Sliding::numbers() const {
  std::vector<double> all{ceil_mode ? 1.0 : 0.0, count_include_pad ? 1.0 : 0.0};
  for (const auto list : kSlidingLists)
    all.insert(all.end(), (this->*list).begin(), (this->*list).end());
  return all;
}

Sliding Sliding::of(const Call& call) {
  Sliding sliding{.ceil_mode = call.numbers[0] != 0, .count_include_pad = call.numbers[1] != 0};
  const auto rank = (std::ssize(call.numbers) - 2) / std::ssize(kSlidingLists);
  auto next = call.numbers.begin() + 2;
  for (const auto list : kSlidingLists) {
    (sliding.*list).assign(next, next + rank);
    next += rank;
  }
  return sliding;
}

const Origin Graph::kNowhere;

Letter Graph::letter_of(Extent extent) {
  letter_extents_.push_back(extent);
  return static_cast<Letter>(letter_extents_.size()) - 1;
}

std::string Graph::key_of(const Call& call) const {
  std::string key;
  const auto add = [&](const auto& value) {
    key.append(reinterpret_cast<const char*>(&value), sizeof value);
  };
  const Letters all = call.all_letters();
  const auto add_letters = [&](const Letters& letters) {
    add(letters.size());
    for (const Letter letter : letters) add(std::ranges::find(all, letter) - all.begin());
  };
  add(call.op), add(call.type), add(call.serial), add(call.operands.size());
  for (const Term& operand : call.operands) {
    add(operand->id);
    add_letters(operand.letters);
  }
  add_letters(call.consumed);
  add_letters(call.produced);
  for (const Letter letter : all) add(extent(letter));
  add(call.numbers.size());
  for (const double number : call.numbers) add(number);
  add(call.name.size());
  return key + call.name + call.stored;
}

Term Graph::make(Call call) {
  if (call.op == Op::pointwise) {
    if (const std::optional<Term> folded = fold(call)) return *folded;
  }
  Letters results = call.results();
  const Node*& known = known_[key_of(call)];
  const bool is_learned =
      call.type == Type::f32 && call.name != "stop_gradient" &&
      (call.op == Op::parameter || call.op == Op::layer ||
       std::ranges::any_of(call.operands, [](const Term& x) { return x->is_learned; }));
  if (known == nullptr)
    known = &nodes_.emplace_back(std::move(call), this, origin, nodes_.size(), is_learned);
  const Node* node = known;
  // What a block has made is out of scope after it.
  if (node->op == Op::stack) forget();
  return {node, std::move(results)};
}

std::vector<const Node*> Graph::live() const {
  std::vector<bool> is_needed(nodes_.size());
  for (const Node* root : roots) is_needed[root->id] = true;
  std::vector<const Node*> nodes;
  for (size_t id = nodes_.size(); id-- > 0;) {
    if (!is_needed[id]) continue;
    nodes.push_back(&nodes_[id]);
    for (const Term& operand : nodes_[id].operands) is_needed[operand->id] = true;
  }
  std::ranges::reverse(nodes);
  return nodes;
}

void Graph::rewrite(const std::function<Term(Call, const Node&)>& rule) {
  std::unordered_map<const Node*, Term> values;
  forget();
  for (const Node* node : live()) {
    Call call = static_cast<const Call&>(*node);
    for (Term& operand : call.operands)
      operand = values.at(operand.node).relabelled(operand->results(), operand.letters);
    origin = node->origin;
    values[node] = rule(std::move(call), *node);
  }
  for (const Node*& root : roots) root = values.at(root).node;
}

int64_t batch_axis(const Node& input) {
  const auto found =
      std::ranges::find_if(input.produced, [&](Letter l) { return input.graph->is_batch(l); });
  return found == input.produced.end() ? -1 : found - input.produced.begin();
}

Users users_among(const std::vector<const Node*>& nodes) {
  Users users;
  for (const Node* node : nodes) {
    users[node];
    for (const Term& operand : node->operands) users[operand.node].push_back(node);
  }
  return users;
}

}  // namespace meshc::importer
