// The layers of the built-in models. A layer's parameters are `name`.weight and `name`.bias.
#pragma once

#include "meshc/experts.h"
#include "meshc/meshc.h"

namespace meshc {

/// Data parallelism over the mesh dimension `batch`, and tensor parallelism over `model`.
inline constexpr const char* kStandardLayout =
    "batch:batch,d_ff:model,heads:model,vocab:model,experts:batch";

/// For `Model::tied_name`, in a model whose head is always its embedding.
inline constexpr const char* kAlwaysTied = "\"tie_word_embeddings\": false is not implemented";

/// Refuses a config that has any of `keys`, which belong to another kind of model.
void refuse_config_keys(Model& m, const std::vector<std::string>& keys,
                        Where where = Where::current());

/// The dimension `positions` of a position table, which is at least `length` and by default equal.
Dim table_positions(Model& m, const Dim& length, const ConfigKey& key = {},
                    Where where = Where::current());

/// The dimension `d_kv`, which unless it is set divides `d_model` among the heads.
Dim head_depth(Model& m, const Dim& d_model, const Dim& heads, Where where = Where::current());

/// x W + b, from the dimensions `in` to `out`. Files hold W as a matrix [in, out].
Tensor linear(Model& m, const std::string& name, Tensor x, const Shape& in, const Shape& out,
              Initializer initializer, Where where = Where::current());

/// x W, where files hold W as PyTorch's Linear does: a matrix [out, in].
Tensor project(Model& m, const std::string& name, Tensor x, const Shape& in, const Shape& out,
               Initializer initializer, Where where = Where::current());
/// The same, plus a bias.
Tensor dense(Model& m, const std::string& name, Tensor x, const Shape& in, const Shape& out,
             Initializer initializer, Where where = Where::current());

Tensor rms_norm(Model& m, const std::string& name, Tensor x, const Dim& features, double epsilon,
                Where where = Where::current());
Tensor layer_norm(Model& m, const std::string& name, Tensor x, const Dim& features, double epsilon,
                  Where where = Where::current());

/// PyTorch's BatchNorm, over all dimensions but `channels`. Training normalizes by the whole batch,
/// and moves the state `name`.running_mean and .running_var by `momentum` towards its statistics.
/// Everything else, and training in which that state is frozen, normalizes by the state.
Tensor batch_norm(Model& m, const std::string& name, Tensor x, const Dim& channels,
                  double epsilon = 1e-5, double momentum = 0.1, Where where = Where::current());

/// Options for `Model::choice`: the activation functions, each under all the names that Hugging
/// Face configs give it. `preferred` comes first.
std::vector<std::string> activation_names(const std::string& preferred,
                                          Where where = Where::current());
Tensor activate(const std::string& name, Tensor x, Where where = Where::current());

/// Where `condition` holds along `dim`, in order along `slots`. A slot left over holds -1.
Tensor positions_where(Tensor condition, const Dim& dim, const Dim& slots,
                       Where where = Where::current());

/// T5's bias for each head, query and key, learned for `buckets` ranges of their distance. Half of
/// the ranges hold one distance, and the others widen geometrically up to `max_distance`.
Tensor relative_position_bias(Tensor table, const Dim& buckets, int64_t max_distance,
                              const Dim& queries, const Dim& keys, bool causal,
                              Where where = Where::current());

/// The label that follows each position. None follows a document's last, if documents are packed.
Tensor next_labels(Model& m, Tensor labels, Tensor positions, const Dim& length,
                   Where where = Where::current());

/// How many tokens of its document follow each one. A document starts at each position 0.
Tensor tokens_ahead(Tensor positions, const Dim& length, Where where = Where::current());

/// The mean over the whole batch's labels other than `kNoLabel`, or zero if there are none.
Tensor cross_entropy(Tensor logits, Tensor labels, const Dim& classes,
                     Where where = Where::current());

/// The same, with the settings `label_smoothing`, as in PyTorch, and `z_loss`, which weighs the
/// square of the logits' logsumexp. Both are 0 by default.
Tensor regularized_cross_entropy(Model& m, Tensor logits, Tensor labels, const Dim& classes,
                                 Where where = Where::current());

}  // namespace meshc
