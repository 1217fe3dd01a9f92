// What a generated program tells the runtime about itself. Offsets are bytes into a device's arena.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/shapes.h"

namespace meshc::runtime {

enum class Type : uint8_t { f32, bf16, f16, i32, i64, u8 };
enum class Reduction : uint8_t { sum, max, min };

/// Devices are numbered row-major over the mesh, the last dimension fastest.
struct MeshDimension {
  std::string name;
  int64_t size;
};

/// Positions in the mesh. The devices that differ only along them form a group, in which a device's
/// index is row-major over the axes in this order.
using Axes = std::vector<int>;

/// A device holds `local_size` entries, from its index along `axes` times `local_size`. Entries at
/// or past `size` are padding: zero on the device, and absent from every file.
struct Dimension {
  std::string name;
  int64_t size;
  int64_t local_size;
  Axes axes;
  /// With more than one, the dimension is dealt out in this many rounds, in each of which every
  /// device gets the next `local_size / rounds` entries.
  int64_t rounds = 1;
};

/// A device's slice is dense and row-major.
using Shape = std::vector<Dimension>;

struct Initializer {
  /// constant: a. normal: mean a and deviation b. uniform: from a up to b. file: no value.
  enum class Kind : uint8_t { constant, normal, uniform, file };
  Kind kind;
  double a, b;
};

/// A tensor that all functions share, and that keeps its value between their calls.
struct Variable {
  /// The first two are parameters. No gradient reaches a frozen one, and no function writes it.
  /// A cache is written before it is read, and no file holds it.
  enum class Kind : uint8_t { trained, frozen, model_state, optimizer_state, cache };

  /// The stored name. In a stacked variable, the first "{}" stands for the layer's number.
  std::string name;
  Kind kind;
  Shape shape;
  /// The first dimension counts layers, each of which is stored as a tensor of its own.
  bool stacked;
  /// The stored tensor holds the other dimensions row-major, grouped into these axes.
  std::vector<int64_t> stored_shape;
  Initializer initializer;
  int64_t offset;
  /// Where a trained parameter's unclipped gradient lies once a step has run.
  int64_t gradient_offset;
  /// On the device. Only a parameter that is not trained, or a cache, may have another.
  Type type = Type::f32;
  /// The dimension after the layers also counts stored tensors, for the name's last "{}".
  bool itemized = false;
  /// Frozen by --freeze or --lora. It always comes from --init, and no checkpoint holds it.
  bool is_base = false;
  /// A new head or an adapter, which --init may lack.
  bool is_fresh = false;
  /// A base parameter that keeps the first values of another with its name. No file holds it.
  bool is_copy = false;
  /// The stored tensors of a trained parameter that --freeze names, in order.
  std::vector<int64_t> frozen_items;
  /// Unless 0, the gradient has this many rows in the place of the first dimension. As many i32 say
  /// which row of the whole table each is, or -1. Those other than -1 ascend.
  int64_t gradient_rows = 0, gradient_ids_offset = 0;

  int item_rank() const { return (stacked ? 1 : 0) + (itemized ? 1 : 0); }
  /// Whether files of weights hold it: a parameter, or the model's state.
  bool is_weight() const { return kind != Kind::optimizer_state && kind != Kind::cache; }
};

/// The label that no loss counts.
inline constexpr int32_t kNoLabel = -100;

/// How an input is made from data that does not hold it as it is.
struct Role {
  /// What the data becomes. All inputs that take part name the same task.
  enum class Task : uint8_t { none, documents, sentence_pairs, corrupted_spans, events };
  enum class Part : uint8_t {
    other,
    tokens,
    mask,
    segments,
    labels,
    is_random,
    feature,
    positions
  };
  Task task = Task::none;
  Part part = Part::other;
  /// Whether a short row is filled up with `padding`. Labels always are, with kNoLabel.
  bool pads = false;
  double padding = 0;
  /// On the tokens: the share of them that is hidden, and the mean length of a hidden span.
  double noise = 0, span = 0;
  /// The ids from the first of these up to below the second are valid too.
  double more_from = 0, more_to = 0;
  /// If there is a `remedy` for other floats, valid ones lie from `least` to `most`.
  float least = 0, most = 0;
  std::string_view remedy = {};
};

struct Input {
  std::string name;
  Type type;  ///< f32 or i32.
  Shape shape;
  /// This many leading dimensions index examples, row-major; the others form one row of data.
  /// With none, the data holds the whole tensor once and every step reads it.
  int example_rank;
  /// An i32 input indexes this dimension, so its values lie in [0, indexed_size).
  std::string indexed_name;
  int64_t indexed_size;
  bool is_label;  ///< It may also hold kNoLabel.
  /// In a stream of tokens this input repeats the one named here, if any.
  std::string repeats;
  int64_t offset;
  /// If this names a dimension, a row holds at most its size, `most_labels`, labels that count.
  std::string limited_by;
  int64_t most_labels;
  Role role;
};

/// Another name that files may give to a parameter. A file that has both must give them one value.
struct TiedName {
  std::string name, parameter;
  /// What to do about a file in which they differ.
  std::string remedy;
};

/// The direction in which a metric improves.
enum class Better : uint8_t { unknown, lower, higher };

/// What a call leaves in the arena. All but predictions are one f32, the same on all devices.
struct Output {
  enum class Kind : uint8_t {
    loss,
    grad_norm,
    overflow,    ///< In f16: positive after a batch that overflowed.
    metric,      ///< After the last batch it is the whole data's. The first is the loss.
    prediction,  ///< Its leading dimensions index examples, as the inputs' do.
  };

  Kind kind;
  std::string name;  ///< Of a metric or a prediction.
  Type type;         ///< f32 or i32.
  Shape shape;
  int64_t offset;
  Better better;
  /// The names of the inputs that a prediction is computed from.
  std::vector<std::string> inputs;
};

/// A device's slice of a reduction over the examples, which the metrics are a function of. A batch
/// reads the total of the earlier batches at `total_offset`, and leaves its own at `offset`.
struct Statistic {
  enum class Total : uint8_t { sum, max, min, logsumexp };
  Total total;
  Type type;  ///< f32 or i32.
  int64_t elements, offset, total_offset;
};

/// A training build has the first, and the second if the model has a batch. A build for
/// prediction has only the third.
inline constexpr const char* kStepFunction = "step";
inline constexpr const char* kEvaluateFunction = "evaluate";
inline constexpr const char* kPredictFunction = "predict";
/// A build for generating has the first, and without beams the second. Its other functions take in
/// prompts, and come from the largest to the smallest.
inline constexpr const char* kDecodeFunction = "decode";
inline constexpr const char* kSampleFunction = "sample";

/// Functions share the memory of their temporaries, so a call spoils the outputs of all others.
struct Function {
  std::string name;
  std::vector<Input> inputs;
  std::vector<Output> outputs;
  std::vector<Statistic> statistics;
  /// If not empty, the model's line that makes rows depend on others, so that batches must be full.
  std::string mixes_rows_at;
};

/// One key of config.json. Values are JSON text. Entries are saved in order, so a later one may
/// overwrite an earlier one, or a part of it.
struct ConfigEntry {
  /// The names that lead from the config's root to a value.
  using Path = std::vector<std::string>;

  std::string key;    ///< Its name in a checkpoint.
  std::string value;  ///< "null", if it must match, stands for `implied` and is not saved.
  /// Weights whose config gives another value compute something else, and are refused.
  bool must_match;
  /// What a config means by leaving the key out or null; empty if that says nothing.
  std::string implied;
  /// One for each spelling of the key.
  std::vector<Path> paths = {Path{key}};
  /// Other spellings of the value.
  std::vector<std::string> synonyms;
};

/// Lies at the start of the arena, so that a recorded call can be replayed with new values.
struct StepScalars {
  int64_t random_key;  ///< Of seed and step; the same on all devices.
  float step;          ///< From 1.
  float learning_rate, weight_decay, clip_norm, beta1, beta2, epsilon;
  float loss_scale;  ///< A power of two, read only if `Program::scales_loss`.
  int32_t coordinate[8];
  /// In evaluation: the rows of this batch that are no padding, and the rows of all batches.
  int32_t examples, data_examples;
  float settings[8];  ///< The optimizer's own.
  float temperature, top_k, top_p, repetition_penalty;
};

struct OptimizerSetting {
  std::string flag;
  float value;
  std::string help;
};

/// As PEFT's config has them. Without adapters the rank is 0.
struct Lora {
  int64_t rank = 0;
  double alpha = 0, dropout = 0;
  /// If empty, only the adapters' names tell.
  std::vector<std::string> targets;
  /// Whether files hold the adapted weights as [in, out].
  bool fan_in_fan_out = false;
  /// Whether the model also runs without the adapters, which it takes for its initial weights.
  bool reads_base_alone = false;
};

/// What a build for generating can decode. In any other build, all is zero.
struct Decoding {
  int64_t beams, most_stop_ids;
  /// How many ids the generated tokens have, and the prompt's.
  int64_t vocab, prompt_vocab;
  /// With a source, the prompt is an encoder's input, and the tokens follow the id `start`.
  int64_t length, source_length, start, padding;
  /// How many tokens of one prompt a call may take in. A source must be taken at once.
  int64_t most_positions;
  /// Whether a source must be filled up with `padding`.
  bool reads_padding;
  std::string length_name, source_length_name;

  bool has_source() const { return source_length > 0; }
};

struct Program {
  std::string model;
  /// Equal in two executables exactly if they were generated alike.
  uint64_t fingerprint;
  /// As given to --optimizer and --precision.
  std::string optimizer, precision;
  /// The backward pass runs on the loss times `loss_scale`; the step's results do not show it. If
  /// that overflows, the norm is not finite and no variable changes, so the step can be taken
  /// again.
  bool scales_loss;
  std::vector<MeshDimension> mesh;
  int64_t arena_bytes;
  std::vector<Variable> variables;
  /// A target has their code in this order.
  std::vector<Function> functions;
  /// Empty if the model has no config.json.
  std::vector<ConfigEntry> config;
  /// By their names for --set, the values without a config key on which the loss depends.
  std::map<std::string, std::string> settings;
  /// A file of weights may leave this out of the stored names that start with it.
  std::string optional_name_prefix;
  std::vector<TiedName> tied_names;
  /// Functions name these by position, so that a device can prepare them at start-up.
  std::vector<Axes> groups;
  /// The slots of `Collectives::mark` are below this.
  int marks = 0;
  std::vector<kernels::Product> products;
  std::vector<kernels::Attention> attentions;
  /// The architecture compiled for, and for a CPU the features that the kernels need of it.
  std::string arch;
  std::vector<std::string> cpu_features;
  float default_epsilon = 1e-8F;
  std::vector<OptimizerSetting> optimizer_settings;
  Lora lora;
  Decoding decoding{};

  bool has_base() const;
};

/// Null if the program has none of that name.
const Function* find_function(const Program& program, std::string_view name);
/// Throws instead.
const Function& function_named(const Program& program, std::string_view name);

/// The first of that kind, or null.
const Output* find_output(const Function& function, Output::Kind kind);
std::vector<Output> outputs_of(const Function& function, Output::Kind kind);

/// How many leading dimensions of its predictions index examples.
int example_rank(const Function& function);

}  // namespace meshc::runtime
