// Examples from plain tokens: as they are, as masked pairs of sentences, or with spans cut out.
#include <algorithm>
#include <cmath>

#include "runtime/base/messages.h"
#include "runtime/data/recipes/masking.h"
#include "runtime/data/recipes/recipe.h"

namespace meshc::runtime {
namespace {

using Part = Role::Part;

[[noreturn]] void refuse_length(const Input& input, const char* purpose, int least) {
  fail("input '{}' has rows of {}, but {} needs at least {}; rebuild with a larger {}", input.name,
       row_length(input), purpose, least, input.shape.back().name);
}

class JoinedDocuments final : public StreamRecipe {
 public:
  explicit JoinedDocuments(const DataContext& context) : length_(row_length(context.inputs[0])) {}

  int64_t piece_length() const override { return length_; }

  void make(const Pieces& pieces, SampleKey sample, Example& example) const override {
    pieces.read_piece(sample.row, example[0].data());
    std::fill(example.begin() + 1, example.end(), example[0]);
  }

 private:
  int64_t length_;
};

/// [CLS] first [SEP] second [SEP], where the second half follows the first or comes from elsewhere.
class SentencePairs final : public StreamRecipe {
 public:
  SentencePairs(const std::vector<Input>& inputs, const Tokenizer& tokenizer)
      : inputs_(inputs),
        tokens_(input_for(inputs, Part::tokens)),
        start_(tokenizer.id_of("cls_token", inputs[tokens_])),
        separator_(tokenizer.id_of("sep_token", inputs[tokens_])),
        masking_(inputs, tokenizer) {
    if (piece_length() < 2) refuse_length(inputs[tokens_], "a pair of sentences", kMarkers + 2);
    const Input& segments = inputs[input_for(inputs, Part::segments)];
    if (segments.indexed_size < 2) {
      fail("pairs of sentences need two values of input '{0}'; rebuild with --set {1}=2",
           segments.name, segments.indexed_name);
    }
  }

  int64_t piece_length() const override { return row_length(inputs_[tokens_]) - kMarkers; }

  void make(const Pieces& pieces, SampleKey sample, Example& example) const override {
    const auto row_of = [&](Part part) -> auto& { return example[input_for(inputs_, part)]; };
    RandomStream random(sample.key);
    const int64_t first_length = 1 + random.below(piece_length() - 1);
    const int64_t second = random.below(2) == 0 ? sample.row : sample.other_row;

    std::vector<int32_t>& tokens = row_of(Part::tokens);
    std::vector<int32_t>& segments = row_of(Part::segments);
    // The segments lend their row until the tokens are in place.
    pieces.read_piece(sample.row, segments.data());
    pieces.read_piece(second, tokens.data() + 2);
    std::copy_n(segments.begin(), first_length, tokens.begin() + 1);
    tokens.front() = start_;
    tokens[first_length + 1] = tokens.back() = separator_;

    std::fill(std::fill_n(segments.begin(), first_length + 2, 0), segments.end(), 1);
    std::ranges::fill(row_of(Part::mask), 1);
    row_of(Part::is_random)[0] = second == sample.row ? 0 : 1;
    masking_.apply(random, example);
  }

 private:
  static constexpr int kMarkers = 3;

  const std::vector<Input>& inputs_;
  int tokens_;
  int32_t start_, separator_;
  Masking masking_;
};

/// Kept and hidden spans alternate. A sentinel stands for each hidden one in the tokens, and
/// precedes it in the labels. Both end with the end-of-sequence token.
class CorruptedSpans final : public StreamRecipe {
 public:
  CorruptedSpans(const std::vector<Input>& inputs, const Tokenizer& tokenizer)
      : tokens_(input_for(inputs, Part::tokens)),
        mask_(input_for(inputs, Part::mask)),
        labels_(input_for(inputs, Part::labels)),
        end_(tokenizer.id_of("eos_token", inputs[tokens_])) {
    const Role& role = inputs[tokens_].role;
    const int64_t most_spans = std::max<int64_t>(tokenizer.sentinel_count(), 1);
    // The longest piece that fits both rows.
    const int64_t token_room = row_length(inputs[tokens_]);
    const int64_t label_room = row_length(inputs[labels_]);
    for (const int input : {tokens_, labels_}) {
      if (row_length(inputs[input]) < 3) refuse_length(inputs[input], "a hidden span", 3);
    }
    for (int64_t length = token_room + label_room;; --length) {
      hidden_ = std::clamp<int64_t>(std::llround(role.noise * static_cast<double>(length)), 1,
                                    length - 1);
      kept_ = length - hidden_;
      spans_ = std::clamp<int64_t>(std::llround(static_cast<double>(hidden_) / role.span), 1,
                                   std::min(kept_, most_spans));
      if (kept_ + spans_ < token_room && hidden_ + spans_ < label_room) break;
    }
    sentinels_ = tokenizer.sentinels(spans_, inputs[tokens_]);
  }

  int64_t piece_length() const override { return kept_ + hidden_; }

  void make(const Pieces& pieces, SampleKey sample, Example& example) const override {
    std::vector<int32_t> piece(piece_length());
    pieces.read_piece(sample.row, piece.data());
    RandomStream random(sample.key);
    Cutter kept{spans_ - 1, kept_ - 1};
    Cutter hidden{spans_ - 1, hidden_ - 1};
    auto next = piece.begin();
    auto token = example[tokens_].begin();
    auto label = example[labels_].begin();
    for (const int32_t sentinel : sentinels_) {
      for (int64_t left = kept.next_length(random); left > 0; --left) *token++ = *next++;
      *token++ = *label++ = sentinel;
      for (int64_t left = hidden.next_length(random); left > 0; --left) *label++ = *next++;
    }
    *token = *label = end_;
    std::fill_n(example[mask_].begin(), kept_ + spans_ + 1, 1);
  }

 private:
  /// Cuts a run of tokens at `cuts` of the `gaps` between them.
  struct Cutter {
    int64_t cuts, gaps;

    int64_t next_length(RandomStream& random) {
      int64_t length = 1;
      while (gaps > 0 && !random.picks(cuts, gaps)) ++length;
      return length;
    }
  };

  int tokens_, mask_, labels_;
  int32_t end_;
  int64_t kept_ = 0, hidden_ = 0, spans_ = 0;
  std::vector<int32_t> sentinels_;
};

}  // namespace

std::unique_ptr<StreamRecipe> joined_documents(const DataContext& context) {
  return std::make_unique<JoinedDocuments>(context);
}

std::unique_ptr<StreamRecipe> sentence_pairs(const DataContext& context,
                                             const Tokenizer& tokenizer) {
  return std::make_unique<SentencePairs>(context.inputs, tokenizer);
}

std::unique_ptr<StreamRecipe> corrupted_spans(const DataContext& context,
                                              const Tokenizer& tokenizer) {
  return std::make_unique<CorruptedSpans>(context.inputs, tokenizer);
}

}  // namespace meshc::runtime
