// BERT with one of four heads, under the names and shapes of Hugging Face's models.

#include <map>

#include "classes.h"
#include "meshc/layers.h"
#include "meshc/metrics.h"

using namespace meshc;

namespace {

void refuse_other_mathematics(Model& m) {
  m.require_config("model_type", "bert");
  m.require_config("position_embedding_type", "absolute");
  m.require_config("is_decoder", false);
  m.require_config("add_cross_attention", false);
  m.require_config("tie_word_embeddings", true);
  refuse_config_keys(m, {"position_signal", "num_blocks", "d_model", "embedding_size", "n_embd",
                         "n_layer", "n_head", "num_layers"});
}

/// By default, that of the config's architecture.
std::string choose_head(Model& m) {
  const std::map<std::string, std::string> architectures{
      {"classifier", "BertForSequenceClassification"},
      {"tagger", "BertForTokenClassification"},
      {"span", "BertForQuestionAnswering"}};
  std::vector<std::string> heads{"pretraining"};
  const std::vector<std::string> given = m.config_list("architectures");
  for (const auto& [head, architecture] : architectures)
    heads.insert(given == std::vector{architecture} ? heads.begin() : heads.end(), head);
  const std::string head = m.choice("head", heads, suggestion_key(""));
  if (head != "pretraining")
    m.save_config_list(training_key("architectures"), {architectures.at(head)});
  return head;
}

/// What the heads take from the encoder.
struct Encoding {
  Tensor hidden, words;
  Initializer init;
  Dim batch, length, residual_length, d_model;
  Dim d_model_out{"d_model_out", d_model.size};
};

/// In a packed row, any token may be an example's first.
Tensor pool(Model& m, const Encoding& e) {
  const Tensor first = m.is_packed()
                           ? rename(e.hidden, e.residual_length, e.length)
                           : gather(e.hidden, constant(0, {}, DType::i32), e.residual_length);
  return tanh(dense(m, "bert.pooler.dense", first, {e.d_model}, {e.d_model_out}, e.init));
}

Dim relation_dim() { return {"relation", 2}; }

SentencePairs label_pairs(Model& m, SentencePairs pairs, const Dim& vocab, const Dim& predictions) {
  const Shape tokens = pairs.tokens.shape();
  pairs.labels = m.labels("labels", tokens, vocab);
  pairs.is_random =
      m.labels("next_sentence_label", m.is_packed() ? tokens : Shape{tokens[0]}, relation_dim());
  m.limit_labels(pairs.labels, predictions);
  m.from_sentence_pairs(pairs);
  return pairs;
}

void pretrain(Model& m, const Encoding& e, const SentencePairs& pairs, const Dim& vocab,
              const Dim& predictions, const std::string& activation, double epsilon) {
  const Dim relation = relation_dim();
  const Tensor labels = pairs.labels, is_random = pairs.is_random;

  const Tensor masked = positions_where(labels != kNoLabel, e.length, predictions);
  const Tensor answers = where(masked >= 0, gather(labels, masked, e.length), kNoLabel);
  const std::string head = "cls.predictions.";
  Tensor y = gather(e.hidden, masked, e.residual_length);
  y = activate(activation,
               dense(m, head + "transform.dense", y, {e.d_model}, {e.d_model_out}, e.init));
  y = layer_norm(m, head + "transform.LayerNorm", rename(y, e.d_model_out, e.d_model), e.d_model,
                 epsilon);
  const Tensor bias = m.parameter(head + "bias", {vocab}, zeros());
  const Tensor logits = contract(y, e.words, e.d_model) + bias;
  const Tensor related =
      dense(m, "cls.seq_relationship", pool(m, e), {e.d_model_out}, {relation}, e.init);
  m.minimize(cross_entropy(logits, answers, vocab) + cross_entropy(related, is_random, relation));

  const Tensor guesses = argmax(logits, vocab), guessed_random = argmax(related, relation);
  report_accuracy(m, "masked_lm_accuracy", guesses, answers);
  report_accuracy(m, "next_sentence_accuracy", guessed_random, is_random);
  m.predict("masked_lm_positions", masked);
  m.predict("masked_lm_ids", where(masked >= 0, guesses, kNoLabel));
  m.predict("next_sentence_label", guessed_random);
  m.tied_name(e.words, head + "decoder.weight", kAlwaysTied);
  m.tied_name(bias, head + "decoder.bias", kAlwaysTied);
}

/// One label for each example, or for each token.
void classify(Model& m, const Encoding& e, bool tags, double rate) {
  const Dim classes = read_classes(m, 2);
  const Tensor labels =
      m.labels("labels", tags ? Shape{e.batch, e.length} : Shape{e.batch}, classes);
  const Tensor x = dropout(tags ? rename(e.hidden, e.residual_length, e.length) : pool(m, e), rate);
  const Tensor logits =
      dense(m, "classifier", x, {tags ? e.d_model : e.d_model_out}, {classes}, e.init);
  m.new_head("classifier");
  m.minimize(regularized_cross_entropy(m, logits, labels, classes));
  const Tensor guesses = argmax(logits, classes);
  report_accuracy(m, "accuracy", guesses, labels);
  m.predict("labels", guesses);
  m.predict("logits", logits);
}

void find_span(Model& m, const Encoding& e) {
  const Dim ends{"ends", 2};
  const Tensor logits = dense(m, "qa_outputs", rename(e.hidden, e.residual_length, e.length),
                              {e.d_model}, {ends}, e.init);
  m.new_head("qa_outputs");
  auto find = [&](const std::string& end, int64_t index) {
    const Tensor scores = slice_at(logits, ends, index), guesses = argmax(scores, e.length);
    const Tensor labels = m.labels(end + "_positions", {e.batch}, e.length);
    report_accuracy(m, end + "_accuracy", guesses, labels);
    m.predict(end + "_positions", guesses);
    m.predict(end + "_logits", scores);
    return cross_entropy(scores, labels, e.length);
  };
  const Tensor start_loss = find("start", 0);
  m.minimize((start_loss + find("end", 1)) / 2);
}

}  // namespace

MESHC_MODEL(bert, Model& m) {
  refuse_other_mathematics(m);
  const std::string head = choose_head(m);
  const Dim batch = m.dim("batch", 8);
  const Dim length = m.dim("length", 512, suggestion_key("max_position_embeddings"));
  const Dim memory_length = m.dim("memory_length", length.size);
  const Dim residual_length = m.dim("residual_length", length.size);
  const Dim positions = table_positions(m, length, "max_position_embeddings");
  const Dim predictions = m.dim("max_predictions", (length.size * 15 + 99) / 100);
  const Dim layers = m.dim("layers", 12, "num_hidden_layers");
  const Dim vocab = m.dim("vocab", 30522, "vocab_size");
  const Dim token_types = m.dim("token_types", 2, "type_vocab_size");
  const Dim d_model = m.dim("d_model", 768, "hidden_size");
  const Dim heads = m.dim("heads", 12, "num_attention_heads");
  const Dim d_kv = head_depth(m, d_model, heads);
  const Dim d_ff = m.dim("d_ff", 4 * d_model.size, "intermediate_size");

  const double hidden_dropout = m.setting("dropout", 0.1, training_key("hidden_dropout_prob"));
  const double attention_dropout =
      m.setting("dropout", 0.1, training_key("attention_probs_dropout_prob"));
  const double epsilon = m.setting("norm_epsilon", 1e-12, "layer_norm_eps");
  const int64_t padding = m.integer("pad_token", 0, training_key("pad_token_id"));
  const std::string activation = m.choice("activation", activation_names("gelu"), "hidden_act");
  const Initializer init =
      normal(m.setting("initializer_range", 0.02, training_key("initializer_range")));

  const Tensor ids = m.input("input_ids", {batch, length}, vocab);
  const Tensor types = m.input("token_type_ids", {batch, length}, token_types);
  const Tensor mask = m.input("attention_mask", {batch, length}, {"mask_values", 2});
  m.pad_rows(ids, padding);
  SentencePairs pairs{.tokens = ids, .mask = mask, .segments = types};
  if (head == "pretraining") {
    pairs = label_pairs(m, pairs, vocab, predictions);
  } else {
    require(!m.is_packed(), "only the pretraining head can pack; drop --pack");
    m.pad_rows(types, 0);
    m.pad_rows(mask, 0);
  }
  const Tensor places = m.is_packed() ? m.positions(ids) : Tensor();

  auto table = [&](const std::string& name, const Dim& rows) {
    return m.parameter("bert.embeddings." + name + "_embeddings.weight", {rows, d_model}, init);
  };
  // The residual stream names its sequence apart, so that a layout can split it alone.
  auto to_stream = [&](Tensor x) { return rename(x, length, residual_length); };
  auto add_and_norm = [&](const std::string& name, Tensor x, Tensor y, const Shape& in) {
    const Tensor projected = to_stream(project(m, name + ".dense", y, in, {d_model}, init));
    const Tensor bias = m.parameter(name + ".dense.bias", {d_model}, zeros());
    return layer_norm(m, name + ".LayerNorm", x + dropout(projected + bias, hidden_dropout),
                      d_model, epsilon);
  };

  const Tensor words = table("word", vocab);
  Tensor embedded = to_stream(gather(words, ids, vocab));
  embedded = where(to_stream(ids) == padding, stop_gradient(embedded), embedded);
  embedded += gather(table("token_type", token_types), to_stream(types), token_types);
  embedded += gather(table("position", positions),
                     m.is_packed() ? to_stream(places) : iota(residual_length), positions);
  embedded = dropout(layer_norm(m, "bert.embeddings.LayerNorm", embedded, d_model, epsilon),
                     hidden_dropout);

  AttentionOptions hiding{.mask = rename(mask != 0, length, memory_length),
                          .dropout = attention_dropout};
  if (m.is_packed()) {
    hiding.window = places + 1;
    hiding.lookahead = tokens_ahead(places, length);
  }
  const Tensor hidden = m.stack(layers, embedded, [&](Tensor x) {
    const std::string h = "bert.encoder.layer.{}.";
    const Tensor input = rename(x, residual_length, length);
    auto by_head = [&](const char* name) {
      return dense(m, h + "attention.self." + name, input, {d_model}, {heads, d_kv}, init);
    };
    const Tensor q = by_head("query");
    const Tensor k = rename(by_head("key"), length, memory_length);
    const Tensor v = rename(by_head("value"), length, memory_length);
    const Tensor attended = attention(q, k, v, length, memory_length, d_kv, hiding);
    x = add_and_norm(h + "attention.output", x, attended, {heads, d_kv});

    const Tensor wide = dense(m, h + "intermediate.dense", rename(x, residual_length, length),
                              {d_model}, {d_ff}, init);
    return add_and_norm(h + "output", x, activate(activation, wide), {d_ff});
  });

  const Encoding encoding{hidden, words, init, batch, length, residual_length, d_model};
  if (head == "pretraining") {
    pretrain(m, encoding, pairs, vocab, predictions, activation, epsilon);
  } else if (head == "span") {
    find_span(m, encoding);
  } else {
    classify(m, encoding, head == "tagger",
             m.setting("classifier_dropout", hidden_dropout, suggestion_key("classifier_dropout")));
  }
  m.lora_targets({"query", "value"});
  m.optional_name_prefix("bert.");
  m.layout(kStandardLayout);
  m.split_like(residual_length, length);
}
