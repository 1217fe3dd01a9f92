// One example from each row, with a column for each input but a mask.
#include "runtime/data/recipes/filler.h"
#include "runtime/data/recipes/recipe.h"

namespace meshc::runtime {
namespace {

constexpr int kAbsent = TableReader::kAbsent;

class PaddedRows final : public RowRecipe {
 public:
  PaddedRows(TableReader& reader, const DataContext& context)
      : context_(context), filler_(reader, context) {
    const std::vector<Input>& inputs = context.inputs;
    if (context.task() == Role::Task::none) return;
    tokens_ = reader.choose(inputs[input_for(inputs, Role::Part::tokens)]);
    const int mask = input_for(inputs, Role::Part::mask);
    if (mask >= 0) mask_ = reader.choose_if_present(inputs[mask]);
    const Input& labels = inputs[input_for(inputs, Role::Part::labels)];
    // Labels that repeat the tokens get here without a column only beside other inputs.
    labels_ = reader.offers(labels) || labels.repeats.empty() ? reader.choose(labels) : tokens_;
  }

  int64_t count(const Row& row) const override {
    const bool lacks_parts =
        tokens_ != kAbsent && (row.cells[tokens_].empty() || row.cells[labels_].empty());
    return lacks_parts || filler_.lacks_others(row) ? 0 : 1;
  }

  void make(const Row& row, int64_t /*index*/, uint64_t /*key*/, Example& example) const override {
    filler_.fill_others(row, example);
    if (tokens_ == kAbsent) return;
    filler_.require_same_length(row, mask_, tokens_);
    if (context_.task() == Role::Task::documents)
      filler_.require_same_length(row, labels_, tokens_);
    filler_.fill_tokens(tokens_, row, row.cells[tokens_],
                        mask_ == kAbsent ? Values() : row.cells[mask_], example);
    filler_.fill(input_for(context_.inputs, Role::Part::labels), labels_, row, example);
  }

 private:
  const DataContext& context_;
  Filler filler_;
  int tokens_ = kAbsent, mask_ = kAbsent, labels_ = kAbsent;
};

}  // namespace

std::unique_ptr<RowRecipe> padded_rows(TableReader& reader, DataContext& context) {
  return std::make_unique<PaddedRows>(reader, context);
}

}  // namespace meshc::runtime
