#include "tools/import/recover/blocks.h"

#include <algorithm>
#include <charconv>

#include "tools/import/recover/passes.h"

namespace meshc::importer {
namespace {

/// The number that makes up the part of a dotted name from `start`, and where that part ends.
std::pair<int64_t, size_t> number_at(const std::string& name, size_t start) {
  const size_t end = std::min(name.find('.', start), name.size());
  int64_t number = -1;
  std::from_chars(name.data() + start, name.data() + end, number);
  return {std::to_string(number) == name.substr(start, end - start) ? std::max<int64_t>(number, -1)
                                                                    : -1,
          end};
}

class BlockFinder {
 public:
  BlockFinder(Graph& graph, const Family& family)
      : graph_(graph), family_(family), live_(graph.live()) {}

  std::optional<Blocks> find() {
    if (!assign_nodes()) return {};
    blocks_.results.resize(family_.layers);
    for (int64_t layer = 0; layer < family_.layers; ++layer) {
      for (size_t position = 0; position < blocks_.nodes[0].size(); ++position) {
        if (!match(layer, position)) return {};
      }
    }
    if (!sort_out_operands() || !find_what_leaves()) return {};
    for (const auto& [a, b] : alike_) try_to_join(graph_, a, b);
    return std::move(blocks_);
  }

 private:
  struct Place {
    int64_t layer = -1;
    size_t position = 0;
  };

  int64_t layer_of(const Node* node) { return places_[node].layer; }

  /// A node belongs to the last layer whose weights it depends on, or to a later one whose module
  /// made it. One that depends on none belongs to its module's layer, if only that reads it.
  bool assign_nodes() {
    for (const Node* node : live_) {
      const auto [own, pattern] = family_.locate(node->stored);
      int64_t layer = family_.patterns.contains(pattern) ? own : -1;
      for (const Term& operand : node->operands) layer = std::max(layer, layer_of(operand.node));
      places_[node].layer =
          layer < 0 ? -1 : std::max(layer, family_.locate(node->origin->module).first);
    }
    const Users users = users_among(live_);
    for (const Node* node : std::vector(live_.rbegin(), live_.rend())) {
      const int64_t module = family_.locate(node->origin->module).first;
      const bool is_leaf = node->operands.empty() && node->produced.empty();
      if (layer_of(node) < 0 && !is_leaf && node->stored.empty() &&
          std::ranges::all_of(users.at(node),
                              [&](const Node* user) { return layer_of(user) == module; })) {
        places_[node].layer = module;
      }
    }
    blocks_.nodes.resize(family_.layers);
    for (const Node* node : live_) {
      Place& place = places_[node];
      if (place.layer < 0) continue;
      std::vector<const Node*>& own = blocks_.nodes[place.layer];
      // What follows the last layer depends on it too.
      if (place.layer + 1 == family_.layers && own.size() == blocks_.nodes[0].size()) {
        place.layer = -1;
        continue;
      }
      // These come last in `Op`, and have no place in a block.
      if (node->op >= Op::carried) return false;
      place.position = own.size();
      own.push_back(node);
    }
    return std::ranges::all_of(blocks_.nodes, [&](auto& own) {
      return !own.empty() && own.size() == blocks_.nodes[0].size();
    });
  }

  bool bind(const Letters& own, const Letters& first) {
    if (own.size() != first.size()) return false;
    for (size_t i = 0; i < own.size(); ++i) {
      const auto known = std::ranges::find(from_, own[i]);
      if (known != from_.end() && to_[known - from_.begin()] == first[i]) continue;
      if (known != from_.end() || has(to_, first[i]) ||
          graph_.size(own[i]) != graph_.size(first[i]))
        return false;
      from_.push_back(own[i]), to_.push_back(first[i]);
    }
    return true;
  }

  /// The letters that `operand`, of a block, has for the results of its twin in the first block.
  Letters as_in_first(const Term& operand) {
    const auto [layer, position] = places_[operand.node];
    const Term twin = blocks_.nodes[0][position]->term();
    return twin.relabelled(blocks_.results[layer][position], operand.letters).letters;
  }

  /// Finds how the letters of a node are those of its twin in the first layer.
  bool match(int64_t layer, size_t position) {
    const Node &own = *blocks_.nodes[layer][position], &first = *blocks_.nodes[0][position];
    from_.clear(), to_.clear();
    if (std::tie(own.op, own.type, own.name, own.numbers) !=
            std::tie(first.op, first.type, first.name, first.numbers) ||
        family_.locate(own.stored).second != family_.locate(first.stored).second ||
        own.operands.size() != first.operands.size() || !bind(own.consumed, first.consumed) ||
        !bind(own.produced, first.produced)) {
      return false;
    }
    std::vector<size_t> outside;
    for (size_t i = 0; i < own.operands.size(); ++i) {
      const Term &operand = own.operands[i], &twin = first.operands[i];
      if (operand->type != twin->type ||
          (layer_of(operand.node) == layer) != (layer_of(twin.node) == 0))
        return false;
      if (layer_of(twin.node) != 0) {
        outside.push_back(i);
      } else if (places_[operand.node].position != places_[twin.node].position ||
                 !bind(as_in_first(operand), twin.letters)) {
        return false;
      }
    }
    // Any pairing of the other letters is sound, since each layer's operand is noted under it.
    for (const bool needs_one_extent : {true, false}) {
      for (const size_t i : outside) {
        for (const Letter letter : own.operands[i].letters) {
          for (const Letter twin : first.operands[i].letters) {
            if (!needs_one_extent || graph_.extent(letter) == graph_.extent(twin))
              bind({letter}, {twin});
          }
        }
      }
    }
    if (from_.size() != own.all_letters().size() || to_.size() != first.all_letters().size())
      return false;
    for (const size_t i : outside)
      blocks_.captured[{position, i}].push_back(own.operands[i].relabelled(from_, to_));
    for (size_t i = 0; i < from_.size(); ++i) alike_.emplace_back(from_[i], to_[i]);
    blocks_.results[layer].push_back(own.term().relabelled(from_, to_).letters);
    return true;
  }

  bool sort_out_operands() {
    for (auto slot = blocks_.captured.begin(); slot != blocks_.captured.end();) {
      const std::vector<Term>& read = slot->second;
      if (std::ranges::all_of(read, [&](const Term& x) { return layer_of(x.node) < 0; })) {
        ++slot;
        continue;
      }
      const size_t position = places_[read[1].node].position;
      for (int64_t layer = 1; layer < family_.layers; ++layer) {
        if (layer_of(read[layer].node) != layer - 1 ||
            places_[read[layer].node].position != position ||
            as_in_first(read[layer]) != read[1].letters) {
          return false;
        }
      }
      const Term start = read[0].relabelled(read[1].letters, read[1]->results());
      if (layer_of(start.node) >= 0 || !without(read[0].letters, read[1].letters).empty() ||
          blocks_.carried.try_emplace(position, start).first->second != start) {
        return false;
      }
      blocks_.handed_on[slot->first] = {position, read[1]};
      slot = blocks_.captured.erase(slot);
    }
    return true;
  }

  /// Only the last layer's values may be read after the stack.
  bool find_what_leaves() {
    for (const Node* node : live_) {
      for (const Term& operand : layer_of(node) < 0 ? node->operands : std::vector<Term>()) {
        const auto [layer, position] = places_[operand.node];
        if (layer < 0) continue;
        if (layer + 1 != family_.layers || node->id < blocks_.nodes.back().back()->id) return false;
        blocks_.carried.try_emplace(position, literal(graph_, 0, operand->type));
      }
    }
    return true;
  }

  Graph& graph_;
  const Family& family_;
  std::vector<const Node*> live_;
  std::unordered_map<const Node*, Place> places_;
  Blocks blocks_;
  Letters from_, to_;
  std::vector<std::pair<Letter, Letter>> alike_;
};

}  // namespace

std::pair<int64_t, std::string> Family::locate(const std::string& name) const {
  for (const std::string& prefix : prefixes) {
    if (!name.starts_with(prefix)) continue;
    const auto [layer, end] = number_at(name, prefix.size());
    if (layer >= 0 && layer < layers) return {layer, prefix + "{}" + name.substr(end)};
  }
  return {-1, name};
}

std::vector<Family> families_of(const Graph& graph) {
  constexpr int64_t kMostLayers = 4096;
  std::map<std::string, std::map<int64_t, std::set<std::string>>> lists;
  for (const Node* node : graph.live()) {
    const std::string& name = node->stored;
    for (size_t start = 0; start < name.size();) {
      const auto [layer, end] = number_at(name, start);
      if (layer >= 0)
        lists[name.substr(0, start)][layer].insert(name.substr(0, start) + "{}" + name.substr(end));
      start = end + 1;
    }
  }
  // By their parent and their length. A list's prefix sorts after that of a list that holds it.
  std::map<std::pair<std::string, int64_t>, std::vector<Family>> siblings;
  for (const auto& [prefix, layers] : lists) {
    const auto& [last, patterns] = *layers.rbegin();
    const bool is_regular = std::ranges::all_of(
        layers, [&](const auto& layer) { return std::ranges::includes(layer.second, patterns); });
    if (last < 1 || last >= kMostLayers || last + 1 != std::ssize(layers) || !is_regular) continue;
    const std::string parent = prefix.substr(0, prefix.rfind('.', prefix.size() - 2) + 1);
    siblings[{parent, last + 1}].push_back({{prefix}, last + 1, patterns});
  }
  std::vector<Family> families;
  for (const auto& [key, each] : siblings) {
    Family together{.layers = key.second};
    for (const Family& family : each) {
      together.prefixes.push_back(family.prefixes[0]);
      together.patterns.insert(family.patterns.begin(), family.patterns.end());
    }
    if (each.size() > 1) families.push_back(together);
    families.insert(families.end(), each.begin(), each.end());
  }
  return families;
}

std::optional<Blocks> find_blocks(Graph& graph, const Family& family) {
  return BlockFinder(graph, family).find();
}

}  // namespace meshc::importer
