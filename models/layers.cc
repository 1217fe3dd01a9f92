#include "meshc/layers.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace meshc {
namespace {

struct Activation {
  Tensor (*apply)(Tensor, Where);
  std::vector<std::string> names;
};

const std::vector<Activation>& activations() {
  static const std::vector<Activation> table{
      {gelu, {"gelu", "gelu_python"}},
      {gelu_tanh,
       {"gelu_new", "gelu_fast", "gelu_accurate", "gelu_pytorch_tanh", "gelu_python_tanh"}},
      {relu, {"relu"}},
      {silu, {"silu", "swish"}}};
  return table;
}

const Activation& activation_named(const std::string& name, Where where) {
  const auto found = std::ranges::find_if(activations(), [&](const Activation& activation) {
    return std::ranges::count(activation.names, name) != 0;
  });
  require(found != activations().end(), "there is no activation function named " + name, where);
  return *found;
}

/// The option of `Model::choice` that has all the activation's names, `first` first.
std::string option_for(const Activation& activation, const std::string& first) {
  std::string option = first;
  for (const std::string& name : activation.names) {
    if (name != first) option += "|" + name;
  }
  return option;
}

/// The bucket of each distance below `limit`.
Tensor bucket_of(Tensor distance, int64_t limit, int64_t buckets, int64_t max_distance) {
  const int64_t exact = buckets / 2;
  require(exact >= 1 && max_distance > exact,
          "the relative bias needs more buckets, or a greater maximum distance");
  // The edges are found in floats, as they were for the published weights.
  const auto range = static_cast<float>(std::log(static_cast<double>(max_distance) / exact));
  auto wide_bucket = [&](int64_t d) {
    return static_cast<int64_t>(std::log(static_cast<float>(d) / exact) / range *
                                (buckets - exact));
  };
  Tensor bucket = minimum(distance, exact);
  for (int64_t d = exact, wide = 1; d < limit && exact + wide < buckets;) {
    if (wide_bucket(d) < wide) {
      ++d;
    } else {
      bucket = where(distance >= d, exact + wide++, bucket);
    }
  }
  return bucket;
}

Tensor mean_loss(Tensor logits, Tensor labels, const Dim& classes, double smoothing,
                 double z_loss) {
  const Tensor counted = labels != kNoLabel;
  // Unlike a gather, this lets one kernel turn the logits into their gradient in place.
  Tensor labelled = sum(where(iota(classes) == labels, logits, 0), classes);
  if (smoothing > 0) labelled += smoothing * (mean(logits, classes) - labelled);
  const Tensor normalizer = logsumexp(logits, classes);
  Tensor losses = normalizer - labelled;
  if (z_loss > 0) losses += z_loss * square(normalizer);
  const Tensor count = sum(cast(broadcast(counted, losses.shape()), DType::f32));
  return sum(where(counted, losses, 0)) / maximum(count, 1);
}

}  // namespace

void refuse_config_keys(Model& m, const std::vector<std::string>& keys, Where where) {
  for (const std::string& key : keys) m.require_config(key, nullptr, where);
}

Dim table_positions(Model& m, const Dim& length, const ConfigKey& key, Where where) {
  Dim positions = m.dim("positions", length.size, key, where);
  require(length.size <= positions.size,
          "length is over the " + std::to_string(positions.size) +
              " positions of the position table; lower length, or set positions",
          where);
  return positions;
}

Dim head_depth(Model& m, const Dim& d_model, const Dim& heads, Where where) {
  require(d_model.size % heads.size == 0 || m.is_set("d_kv"),
          "d_model (" + std::to_string(d_model.size) + ") is no multiple of heads (" +
              std::to_string(heads.size) + "); change one of them, or set d_kv",
          where);
  return m.dim("d_kv", d_model.size / heads.size, {}, where);
}

Tensor linear(Model& m, const std::string& name, Tensor x, const Shape& in, const Shape& out,
              Initializer initializer, Where where) {
  const Caller caller(where);
  const Tensor weight = m.packed_parameter(name + ".weight", {in, out}, initializer);
  const Tensor bias = m.packed_parameter(name + ".bias", {out}, zeros());
  return contract(x, weight, in) + bias;
}

Tensor project(Model& m, const std::string& name, Tensor x, const Shape& in, const Shape& out,
               Initializer initializer, Where where) {
  const Caller caller(where);
  return contract(x, m.packed_parameter(name + ".weight", {out, in}, initializer), in);
}

Tensor dense(Model& m, const std::string& name, Tensor x, const Shape& in, const Shape& out,
             Initializer initializer, Where where) {
  const Caller caller(where);
  const Tensor projected = project(m, name, x, in, out, initializer);
  return projected + m.packed_parameter(name + ".bias", {out}, zeros());
}

Tensor rms_norm(Model& m, const std::string& name, Tensor x, const Dim& features, double epsilon,
                Where where) {
  const Caller caller(where);
  const Tensor weight = m.parameter(name + ".weight", {features}, ones());
  return x * rsqrt(mean(square(x), features) + epsilon) * weight;
}

Tensor layer_norm(Model& m, const std::string& name, Tensor x, const Dim& features, double epsilon,
                  Where where) {
  const Caller caller(where);
  const Tensor weight = m.parameter(name + ".weight", {features}, ones());
  const Tensor bias = m.parameter(name + ".bias", {features}, zeros());
  const Tensor centered = x - mean(x, features);
  return centered * rsqrt(mean(square(centered), features) + epsilon) * weight + bias;
}

Tensor batch_norm(Model& m, const std::string& name, Tensor x, const Dim& channels, double epsilon,
                  double momentum, Where where) {
  const Caller caller(where);
  Shape others = x.shape();
  require(std::erase(others, channels) == 1, "the input of batch_norm lacks the dimension " +
                                                 channels.name + " of size " +
                                                 std::to_string(channels.size));
  require(epsilon >= 0 && momentum >= 0 && momentum <= 1,
          "batch_norm needs an epsilon from 0 up, and a momentum from 0 to 1");
  const Tensor weight = m.parameter(name + ".weight", {channels}, ones());
  const Tensor bias = m.parameter(name + ".bias", {channels}, zeros());
  const Tensor running_mean = m.state(name + ".running_mean", {channels}, zeros());
  const Tensor running_var = m.state(name + ".running_var", {channels}, ones());
  // Nothing reads it, but PyTorch reports it missing from a file.
  const Tensor batches = m.state(name + ".num_batches_tracked", {}, zeros());
  Tensor center = running_mean, variance = running_var;
  if (m.updates(running_mean) || m.updates(running_var)) {
    double count = 1;
    for (const Dim& dim : others) count *= static_cast<double>(dim.size);
    require(count > 1, "batch_norm has one value for each channel to train on; raise the batch");
    center = mean(x, others);
    // The variance is least about the mean, so its derivative by that is zero. Saying so leaves the
    // backward pass one sweep for all its sums, and one for the gradient.
    variance = mean(square(x - stop_gradient(center)), others);
    m.assign(running_mean, (1 - momentum) * running_mean + momentum * center);
    m.assign(running_var, (1 - momentum) * running_var + momentum * count / (count - 1) * variance);
    m.assign(batches, batches + 1);
  }
  return (x - center) * (weight * rsqrt(variance + epsilon)) + bias;
}

std::vector<std::string> activation_names(const std::string& preferred, Where where) {
  const Activation& first = activation_named(preferred, where);
  std::vector<std::string> options{option_for(first, preferred)};
  for (const Activation& other : activations()) {
    if (&other != &first) options.push_back(option_for(other, other.names.front()));
  }
  return options;
}

Tensor activate(const std::string& name, Tensor x, Where where) {
  return activation_named(name, where).apply(x, where);
}

Tensor positions_where(Tensor condition, const Dim& dim, const Dim& slots, Where here) {
  const Caller caller(here);
  // A binary search for the number of positions whose running count has not passed the slot.
  const Tensor count = cumsum(cast(condition, DType::i32), dim);
  Tensor before = constant(0, {slots}, DType::i32);
  for (uint64_t step = std::bit_floor<uint64_t>(dim.size); step > 0; step /= 2) {
    const Tensor probe = before + step;
    before =
        where(probe <= dim.size && gather(count, probe - 1, dim) <= iota(slots), probe, before);
  }
  Shape shape = condition.shape();
  std::erase(shape, dim);
  shape.push_back(slots);
  return broadcast(where(before < dim.size, before, -1), shape);
}

Tensor relative_position_bias(Tensor table, const Dim& buckets, int64_t max_distance,
                              const Dim& queries, const Dim& keys, bool causal, Where here) {
  const Caller caller(here);
  const Tensor back = iota(queries) - iota(keys);
  const int64_t limit = std::max(queries.size, keys.size), half = buckets.size / 2;
  const Tensor bucket =
      causal ? bucket_of(maximum(back, 0), limit, buckets.size, max_distance)
             : bucket_of(abs(back), limit, half, max_distance) + half * cast(back < 0, DType::i32);
  Shape shape = table.shape();
  std::erase(shape, buckets);
  shape.insert(shape.end(), {queries, keys});
  return broadcast(gather(table, bucket, buckets), shape);
}

Tensor next_labels(Model& m, Tensor labels, Tensor positions, const Dim& length, Where here) {
  const Caller caller(here);
  return shift(m.is_packed() ? where(positions == 0, kNoLabel, labels) : labels, length, -1,
               kNoLabel);
}

Tensor tokens_ahead(Tensor positions, const Dim& length, Where here) {
  const Caller caller(here);
  const Dim documents{"documents", length.size};
  const Tensor is_start = positions == 0, starts = positions_where(is_start, length, documents);
  const Tensor next = gather(starts, cumsum(cast(is_start, DType::i32), length), documents);
  return where(next > 0, next, length.size) - iota(length) - 1;
}

Tensor cross_entropy(Tensor logits, Tensor labels, const Dim& classes, Where where) {
  const Caller caller(where);
  return mean_loss(logits, labels, classes, 0, 0);
}

Tensor regularized_cross_entropy(Model& m, Tensor logits, Tensor labels, const Dim& classes,
                                 Where where) {
  const Caller caller(where);
  const double smoothing = m.setting("label_smoothing", 0, training_key(""));
  const double z_loss = m.setting("z_loss", 0, training_key(""));
  require(smoothing >= 0 && smoothing <= 1 && z_loss >= 0,
          "label_smoothing must be from 0 to 1, and z_loss 0 or more");
  return mean_loss(logits, labels, classes, smoothing, z_loss);
}

}  // namespace meshc
