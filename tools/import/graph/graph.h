// The importer's program, in index notation: y[b,o] = product(x[b,i], w[o,i]) consumes i.
//
// A letter means something only within one call. An operand may lack any letter, and is then the
// same all along it. So transposes and broadcasts are no ops, and dimensions get their names last.
#pragma once

#include <deque>
#include <functional>
#include <set>
#include <unordered_map>

#include "tools/import/graph/extents.h"

namespace meshc::importer {

using Letter = int;
using Letters = std::vector<Letter>;

bool has(const Letters& letters, Letter letter);
Letters without(Letters letters, const Letters& gone);
/// `a`, and then those of `b` that it lacks.
Letters united(Letters a, const Letters& b);

/// Each comment gives the operands, [the consumed letters] -> [the produced ones], and the numbers.
/// A letter in both lists is one that the op works along. Letters in neither pass through.
enum class Op : uint8_t {
  literal,     ///< The value.
  size,        ///< [l]
  iota,        ///< -> [l]
  input,       ///< -> [axes]; whether it is boolean.
  parameter,   ///< -> [dims]; how many dims make each stored axis.
  state,       ///< -> [axes]
  random,      ///< -> [dims]; the two numbers of the function `name`.
  pointwise,   ///< The function or operator `name`.
  dropout,     ///< x [dims] -> [dims]; the rate.
  product,     ///< x y [summed]
  grouped,     ///< x table ends [experts, summed, rows] -> [rows], which are in groups.
  routed,      ///< x table ids [experts, summed]
  reduce,      ///< x [dims], by the function `name`.
  along,       ///< x [dims] -> [dims]; the further arguments of the function `name`.
  top_k,       ///< x [l] -> [k]: the positions of the largest.
  gather,      ///< table ids [l]
  select,      ///< x [l]; the position, which may count from the end.
  slice,       ///< x [l] -> [m]; the start and the end, as Python has them.
  pad,         ///< x [l] -> [m]; before, after, fill.
  concat,      ///< parts [one for each] -> [l]
  reshape,     ///< x [from] -> [to]
  conv,        ///< x filter [space, taps, summed] -> [space]; see `Sliding`.
  pool,        ///< x [space] -> [space]; see `Sliding`.
  attention,   ///< See `Attention`.
  recurrence,  ///< input weight bias states [length, gates, hidden, previous] -> [length, hidden],
               ///< or -> [hidden] for the last state; whether it runs in reverse.
  rotate,      ///< x cosine sine [depth] -> [depth]
  cross_entropy,  ///< logits labels [classes, rows]
  layer,          ///< x [in] -> [out]: the function `name`, with the parameters under `stored`.
  carried,        ///< first [dims] -> [dims]: what a stack's block gets; which of them.
  layer_index,    ///< Of the stack that is open.
  yield,          ///< carried next [dims] -> [dims]
  stack,          ///< yields [all]; how many layers, and whether they differ.
  stacked,        ///< stack yield: what the last layer gives; which of the yields.
  output,         ///< x [axes], under `name`.
  minimize,       ///< loss
  assign,         ///< state next [axes]
  unsupported,    ///< Its operands [all] -> [axes]; `name` says why.
};

struct Node;
class Graph;

/// A node's result, with a letter for each of its dimensions.
struct Term {
  const Node* node = nullptr;
  Letters letters;

  const Node* operator->() const { return node; }
  bool has(Letter letter) const { return importer::has(letters, letter); }
  bool is(Op op, std::string_view name = {}) const;
  bool is_literal(double value) const;
  Graph& graph() const;
  /// The node's call, in these letters and new ones for those that it consumes.
  struct Call open() const;
  /// With each of `from` replaced by the same one of `to`.
  Term relabelled(const Letters& from, const Letters& to) const;
  bool operator==(const Term&) const = default;
};

struct Call {
  Op op;
  Type type;
  std::vector<Term> operands;
  Letters consumed, produced;
  std::string name;
  std::vector<double> numbers;
  /// The name in files of its parameter or state, or of a layer's module.
  std::string stored;
  /// Keeps apart calls that look alike but give different values, as two dropouts do.
  int serial = 0;

  Letters results() const;
  Letters all_letters() const;
};

struct Node : Call {
  Graph* graph;
  const Origin* origin;
  /// Its operands have lower ones.
  size_t id;
  /// Whether a gradient can reach a parameter from it.
  bool is_learned;

  Term term() const { return {this, results()}; }
};

/// The numbers of a convolution or a pool: one for each dimension of its space, for each field.
struct Sliding {
  Sizes taps, stride, padding, padding_after, dilation, output_padding;
  bool ceil_mode = false, count_include_pad = true;

  std::vector<double> numbers() const;
  static Sliding of(const Call& call);
};

/// Where its parts lie in a call. It consumes [queries, keys, depth, value_depth], and produces
/// [queries, value_depth]. Its `name` is "causal" or empty.
struct Attention {
  enum Operand : uint8_t { q, k, v, mask, bias, window, lookahead };
  enum Number : uint8_t { scale, dropout };
  /// As a window or a lookahead.
  static constexpr double kUnlimited = INT32_MAX;
};

class Graph {
 public:
  Graph() = default;
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  Extents extents;
  /// Outputs, the loss and assignments.
  std::vector<const Node*> roots;
  /// Numbers that were fitted to stored values, and so come from no size.
  std::set<double> fitted;
  /// New nodes get it.
  const Origin* origin = &kNowhere;

  Letter letter_of(Extent extent);
  Letter letter_like(Letter other) { return letter_of(extent(other)); }
  Letter new_letter(int64_t size) { return letter_of(extents.add(size)); }
  Extent extent(Letter letter) const { return extents.find(letter_extents_[letter]); }
  int64_t size(Letter letter) const { return extents.size(letter_extents_[letter]); }
  /// A constant at the present origin may have been computed from its size.
  void pin(Letter letter) { extents.pin(extent(letter), origin); }
  int next_serial() { return ++serials_; }

  /// That of the examples, or -1.
  Extent batch() const { return batch_ < 0 ? -1 : extent(batch_); }
  bool is_batch(Letter letter) const { return extent(letter) == batch(); }
  void set_batch(Letter letter) { batch_ = letter; }

  /// Folds literals, and makes no node twice.
  Term make(Call call);
  /// Those that the roots need, in the order of their making.
  std::vector<const Node*> live() const;
  /// Nodes that are made from now on are new, so that their order is that of their making.
  void forget() { known_.clear(); }

  /// Makes the live nodes again. `rule` gets each call with its new operands, and gives its value.
  /// The node is the old one, and has the same letters.
  void rewrite(const std::function<Term(Call, const Node&)>& rule);

 private:
  static const Origin kNowhere;
  std::string key_of(const Call& call) const;

  std::deque<Node> nodes_;
  std::vector<Extent> letter_extents_;
  std::unordered_map<std::string, const Node*> known_;
  int serials_ = 0;
  Letter batch_ = -1;
};

/// The first axis of an input that has the examples, or -1.
int64_t batch_axis(const Node& input);

/// For each of `nodes`, those of them that read it, once for each operand.
using Users = std::unordered_map<const Node*, std::vector<const Node*>>;
Users users_among(const std::vector<const Node*>& nodes);

}  // namespace meshc::importer
