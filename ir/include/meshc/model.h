// What a model declares: sizes, inputs, parameters, its loss, and a default mesh and layout.
#pragma once

#include <functional>
#include <utility>
#include <variant>

#include "meshc/tensor.h"

namespace meshc {

/// The label that no loss counts.
inline constexpr int kNoLabel = -100;

struct Initializer {
  enum class Kind : uint8_t { constant, normal, uniform, file };
  Kind kind;
  double a, b;
};
inline Initializer filled(double value) { return {Initializer::Kind::constant, value, 0}; }
inline Initializer zeros() { return filled(0); }
inline Initializer ones() { return filled(1); }
inline Initializer normal(double deviation) { return {Initializer::Kind::normal, 0, deviation}; }
inline Initializer uniform(double low, double high) {
  return {Initializer::Kind::uniform, low, high};
}
/// For values that only a file holds. A job without `--init` is refused.
inline Initializer from_file() { return {Initializer::Kind::file, 0, 0}; }

/// The key of `--config` that gives a value. "a.b" is a key of the object "a", and "a|b" is one
/// with two spellings.
struct ConfigKey {
  enum class Use : uint8_t {
    defines,   ///< Saved with the weights, and `--init` refuses weights that have another value.
    extends,   ///< The same, but not saved while it has the model's own value.
    trains,    ///< Saved with the weights.
    suggests,  ///< Only read.
  };
  ConfigKey(const char* name = "", Use use = Use::defines) : name(name), use(use) {}
  ConfigKey(std::string name, Use use = Use::defines) : name(std::move(name)), use(use) {}
  std::string name;
  Use use;
};
inline ConfigKey extension_key(const std::string& name) { return {name, ConfigKey::Use::extends}; }
inline ConfigKey training_key(const std::string& name) { return {name, ConfigKey::Use::trains}; }
inline ConfigKey suggestion_key(const std::string& name) {
  return {name, ConfigKey::Use::suggests};
}

/// A further input that `--feature` or `--schema` asks for.
struct Feature {
  std::string name;
  /// How many categories its ids stand for; absent if it holds floats.
  std::optional<int64_t> size;
};

/// Inputs for masked-token and next-sentence losses. `is_random` has one label for each example.
/// Under `--pack` it lies along the tokens, with each example's label at its first.
struct SentencePairs {
  Tensor tokens, mask, segments, labels, is_random;
  double noise = 0.15;  ///< The share of the tokens that get a label.
};

/// Inputs of an encoder and a decoder.
struct CorruptedSpans {
  Tensor tokens, mask, labels;
  double noise = 0.15;  ///< The share of the tokens that move to the labels,
  double span = 3;      ///< in spans of this mean length.
};

/// The `logits` at each position choose the next one of `tokens`. A prompt begins the tokens.
struct Generation {
  Tensor tokens, logits;
  /// An encoder's input, which takes the prompt instead. The tokens then begin with `start`.
  Tensor source;
  int64_t start = 0;
};

/// What one position of a scan hands to the next, and what it leaves there. Of a whole scan: what
/// the last position hands on, and the outputs of all.
struct Scanned {
  std::vector<Tensor> carried, outputs;
};
/// Takes the carried tensors, and one position of each input.
using ScanStep = std::function<Scanned(std::vector<Tensor> carried, std::vector<Tensor> inputs)>;
enum class Direction : uint8_t { forward, reverse };

/// `value`, with another derivative: `backward` takes the loss's gradient by the result, and gives
/// that by each of `inputs`, or an undefined tensor for none. No gradient goes through `value`.
Tensor custom_gradient(Tensor value, const std::vector<Tensor>& inputs,
                       const std::function<std::vector<Tensor>(Tensor)>& backward,
                       Where where = Where::current());
Tensor custom_gradient(Tensor value, Tensor input, const std::function<Tensor(Tensor)>& backward,
                       Where where = Where::current());

/// The direction in which a metric improves, which `--stop-at METRIC=VALUE` needs to know. A name
/// that ends in "loss" says `lower` by itself.
enum class Better : uint8_t { unknown, lower, higher };

class Model {
 public:
  // Each value comes from `--set`, else from `--config`, else from the argument.

  Dim dim(const std::string& name, int64_t size, const ConfigKey& key = {},
          Where where = Where::current());
  double setting(const std::string& name, double value, const ConfigKey& key = {},
                 Where where = Where::current());
  /// A whole number that is no size, such as a token's id.
  int64_t integer(const std::string& name, int64_t value, const ConfigKey& key = {},
                  Where where = Where::current());
  /// `--set` takes true, false, 1 or 0.
  bool flag(const std::string& name, bool value, const ConfigKey& key = {},
            Where where = Where::current());
  /// One of `options`, by default the first. "a|b" is one option with two spellings.
  std::string choice(const std::string& name, const std::vector<std::string>& options,
                     const ConfigKey& key = {}, Where where = Where::current());
  /// A whole number from 1 up, or none, which a config writes as null and `--set` as 0.
  std::optional<int64_t> limit(const std::string& name, std::optional<int64_t> value,
                               const std::string& key, Where where = Where::current());
  /// One size or more, which a config lists and `--set` writes as 3x4x6.
  std::vector<int64_t> sizes(const std::string& name, const std::vector<int64_t>& values,
                             const ConfigKey& key, Where where = Where::current());
  /// The strings that the config lists under `key`, or maps 0, 1, 2, ... to. Empty if it has none.
  std::vector<std::string> config_list(const std::string& key, Where where = Where::current());
  /// Saves a list with the weights, in place of the config's. A `mapped` one is an object.
  void save_config_list(const ConfigKey& key, const std::vector<std::string>& list,
                        bool mapped = false);
  /// Whether `--set` gives `name` a value.
  bool is_set(const std::string& name);
  /// Those of `--schema`, and then of `--feature`, in order.
  std::vector<Feature> features();
  /// Whether the schema gives it this tag, in small letters, as in "item_id", "list" or "user".
  bool has_tag(const Feature& feature, const std::string& tag);
  /// Refuses a config that gives `key` another value, or with `nullptr` any value.
  void require_config(const std::string& key, std::variant<std::nullptr_t, bool, std::string> value,
                      Where where = Where::current());

  Tensor input(const std::string& name, const Shape& shape, Where where = Where::current());
  /// Integers that index the dimension `indexed`.
  Tensor input(const std::string& name, const Shape& shape, const Dim& indexed,
               Where where = Where::current());
  /// Like integer inputs, but they may be `kNoLabel`. Plain text gives them the tokens of
  /// `repeats`.
  Tensor labels(const std::string& name, const Shape& shape, const Dim& indexed,
                Tensor repeats = {}, Where where = Where::current());
  /// The integers `input` may also be from `low` to `high`. Synthetic data holds none of those.
  void allow_ids(Tensor input, int32_t low = -INT32_MAX, int32_t high = INT32_MAX,
                 Where where = Where::current());
  /// Makes data an error, which ends with `remedy`, if a float of `input` is outside this range.
  void limit_values(Tensor input, float least, float most, const std::string& remedy,
                    Where where = Where::current());
  /// Makes data an error if a row of the input `labels` has more than `most.size` that count.
  void limit_labels(Tensor labels, const Dim& most, Where where = Where::current());

  // How inputs are made from data that does not hold them as they are. Each takes the inputs
  // themselves, and a model may call one of the `from_` functions.

  /// Fills short rows of `input` up with `value`. Labels need no call.
  void pad_rows(Tensor input, double value, Where where = Where::current());
  /// Without labels, documents are joined and cut into rows. `labels` must repeat `tokens`.
  void from_documents(Tensor tokens, Tensor labels, Where where = Where::current());
  /// Each token's position in its document, after `from_documents` or `from_sentence_pairs`. Under
  /// `--pack`, documents share a row, and the model must then let no token see another document.
  Tensor positions(Tensor tokens, Where where = Where::current());
  bool is_packed();
  /// Without labels, the data's tokens are paired and masked.
  void from_sentence_pairs(const SentencePairs& inputs, Where where = Where::current());
  /// Without labels, spans of the data's tokens move to the labels.
  void from_corrupted_spans(const CorruptedSpans& inputs, Where where = Where::current());
  /// Each row of the data is a sequence of `items`, with `features` beside it. Rows are padded at
  /// the end with 0. The labels `next` get the item that follows each one.
  void from_events(Tensor items, Tensor next, const std::vector<Tensor>& features = {},
                   Where where = Where::current());

  /// `name` is its name in files. Inside a stack, "{}" in it stands for the layer's number.
  Tensor parameter(const std::string& name, const Shape& shape, Initializer initializer,
                   Where where = Where::current());
  /// A parameter that files hold with each of `axes` merged into one.
  Tensor packed_parameter(const std::string& name, const std::vector<Shape>& axes,
                          Initializer initializer, Where where = Where::current());
  /// A parameter that files hold as a tensor for each of `items`, such as experts. The last "{}" in
  /// `name` stands for the item's number.
  Tensor itemized_parameter(const std::string& name, const Dim& items,
                            const std::vector<Shape>& axes, Initializer initializer,
                            Where where = Where::current());
  /// The parameters of the module `name` start from their initializers if `--init` lacks them, and
  /// are trained whole under `--lora`.
  void new_head(const std::string& name);
  /// The modules that `--lora` adapts, unless `--lora-targets` names others.
  void lora_targets(const std::vector<std::string>& modules);
  /// Files may leave this prefix out of the parameters' names.
  void optional_name_prefix(const std::string& prefix);
  /// Files may also hold `parameter` as `name`. If the two differ, `--init` fails with `remedy`.
  void tied_name(Tensor parameter, const std::string& name, const std::string& remedy,
                 Where where = Where::current());

  /// A tensor that is saved with the parameters, and that only `assign` changes.
  Tensor state(const std::string& name, const Shape& shape, Initializer initializer,
               Where where = Where::current());
  /// Gives a result of `state` its value for the next step, if `updates(state)`.
  void assign(Tensor state, Tensor value, Where where = Where::current());
  /// Whether a training step is being recorded, rather than evaluation, prediction or generation.
  bool is_training();
  /// Whether it is, and `--freeze` does not name `state`.
  bool updates(Tensor state, Where where = Where::current());

  /// Applies `block` once for each of `layers`, each time with parameters of its own.
  Tensor stack(const Dim& layers, Tensor x, const std::function<Tensor(Tensor)>& block,
               Where where = Where::current());
  std::vector<Tensor> stack(const Dim& layers, const std::vector<Tensor>& carried,
                            const std::function<std::vector<Tensor>(std::vector<Tensor>)>& block,
                            Where where = Where::current());
  /// Applies `step` at each position of `dim` in turn, always with the same parameters. The
  /// `inputs` have `dim`, and the outputs get it as their first dimension.
  Scanned scan(const Dim& dim, const std::vector<Tensor>& carried,
               const std::vector<Tensor>& inputs, const ScanStep& step,
               Direction direction = Direction::forward, Where where = Where::current());
  /// Runs `block` with the weights that training starts from, and without dropout. Each parameter
  /// that it declares is a frozen copy of the earlier one with that name.
  Tensor with_initial_weights(const std::function<Tensor()>& block, Where where = Where::current());
  /// Inside a stack, the layer's number.
  Tensor layer_index(Where where = Where::current());

  void minimize(Tensor loss, Where where = Where::current());

  /// Evaluation reports the scalar `value`, with each reduction over the examples taken over the
  /// whole data. Metrics of one name are added. Without a "loss", that of `minimize` is reported.
  void metric(const std::string& name, Tensor value, Where where = Where::current());
  void metric(const std::string& name, Tensor value, Better better, Where where = Where::current());
  /// All entries of `sum` over all entries of `count`, or nothing if none counts.
  void metric(const std::string& name, Tensor sum, Tensor count, Where where = Where::current());
  void metric(const std::string& name, Tensor sum, Tensor count, Better better,
              Where where = Where::current());
  /// `--predict` writes `value` for each example.
  void predict(const std::string& name, Tensor value, Where where = Where::current());
  /// What `--for generate` decodes. A model whose loss is the `cross_entropy` of each next token
  /// need not say.
  void generate(const Generation& generation, Where where = Where::current());

  // `--mesh` and `--layout` replace these.

  void mesh(const Shape& dims, Where where = Where::current());
  void split(const Dim& dim, int mesh_position, Where where = Where::current());
  void split(const Dim& dim, const std::string& mesh_dim, Where where = Where::current());
  /// Rules in the syntax of `--layout`.
  void layout(const std::string& rules, Where where = Where::current());
  /// Where no rule names `follower`, it takes the rules of `leader`, under any layout.
  void split_like(const Dim& follower, const Dim& leader, Where where = Where::current());

 private:
  friend class Recorder;
  Model() = default;
};

/// What an optimizer works with. Its writes take effect together, after the step.
class Update {
 public:
  struct Parameter {
    Tensor value, gradient;
    /// Of each tensor that files hold. There is one for each of `layers`, which may count experts
    /// too.
    std::vector<Shape> axes;
    Shape layers;
    /// In files, with "{}" for the layer's number.
    std::string name;
    /// Whether ids index it, as they do an embedding's rows and a head's.
    bool is_indexed;
    /// Those of the flags, times its `--lr-scale` and `--decay-scale`. `weight_decay` is undefined
    /// if it has none, which is the default for a vector.
    Tensor learning_rate, weight_decay;
    /// Whether `make_tables_sparse` has left it only the rows that the step looks up.
    bool is_sparse = false;
  };

  std::vector<Parameter> parameters;
  /// Scalars from the executable's flags. `step` counts from 1.
  Tensor step, learning_rate, weight_decay, clip_norm, beta1, beta2, epsilon;

  /// Of each table that the loss only looks rows up in, the update then sees and changes just those
  /// rows: each once, among rows of zeros, in its value, gradient, axes and states. Call it first.
  void make_tables_sparse(Where where = Where::current());
  /// A variable like `parameter` that starts at zero.
  Tensor state(const Parameter& parameter, const std::string& name);
  /// One with only `axes`, for each layer.
  Tensor state(const Parameter& parameter, const std::string& name, const std::vector<Shape>& axes);
  /// A scalar from the executable's flag `--NAME`, which takes numbers from 0 up.
  Tensor setting(const std::string& name, double value, const std::string& help,
                 Where where = Where::current());
  /// The value of `epsilon` unless a flag gives one, if it is not 1e-8.
  void default_epsilon(double value);
  /// Reports the gradients' norm. If it is not finite, later calls of `assign` change nothing.
  void report_norm(Tensor norm);
  void assign(Tensor variable, Tensor value);

 private:
  friend class Recorder;
  Update() = default;
  Tensor finite_;
};

/// Adds an optimizer to those that `--optimizer` can name. Use MESHC_OPTIMIZER.
struct OptimizerDefinition {
  OptimizerDefinition(const char* name, void (*update)(Update&)) noexcept;
  const char* name;
  void (*update)(Update&);
  const OptimizerDefinition* previous;
};

/// Adds a model to those that meshc knows. Use MESHC_MODEL.
struct ModelDefinition {
  ModelDefinition(const char* name, void (*define)(Model&),
                  Where where = Where::current()) noexcept;
  const char* name;
  void (*define)(Model&);
  Where where;
  const ModelDefinition* previous;
};

}  // namespace meshc

#define MESHC_MODEL(name, model)                                                             \
  static void meshc_define_##name(model);                                                    \
  static const ::meshc::ModelDefinition meshc_definition_##name(#name, meshc_define_##name); \
  static void meshc_define_##name(model)

#define MESHC_OPTIMIZER(name, update)                                                           \
  static void meshc_update_##name(update);                                                      \
  static const ::meshc::OptimizerDefinition meshc_optimizer_##name(#name, meshc_update_##name); \
  static void meshc_update_##name(update)
