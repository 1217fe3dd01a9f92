// Windows of a sequence of items, each item labelled with the next. Id 0 is no item.
#include <algorithm>

#include "runtime/base/messages.h"
#include "runtime/data/recipes/recipe.h"
#include "runtime/data/recipes/row_copier.h"

namespace meshc::runtime {
namespace {

class EventRows final : public RowRecipe {
 public:
  EventRows(TableReader& reader, const DataContext& context, const Split& split)
      : reader_(reader),
        pass_(context.pass),
        split_(split),
        copier_(reader, context),
        next_(input_for(context.inputs, Role::Part::labels)),
        length_(row_length(context.inputs[next_])) {
    const std::vector<Input>& inputs = context.inputs;
    const int items = input_for(inputs, Role::Part::tokens);
    items_ = reader.choose(inputs[items]);
    sequences_.push_back({items, items_});
    for (int input = 0; input < std::ssize(inputs); ++input) {
      if (inputs[input].role.part != Role::Part::feature) continue;
      sequences_.push_back({input, reader.choose(inputs[input])});
    }
  }

  int64_t examples_to_check(const Row& /*row*/) const override { return 1; }
  bool is_left_out(int64_t row) const override { return !split_.has(row); }

  std::string needs() const override {
    return fmt::format("an example needs a list of at least {} other than 0 in column '{}'",
                       pass_ == Pass::prediction ? "one id" : "two ids",
                       reader_.column(items_).name);
  }

  int64_t count(const Row& row) const override {
    const int64_t context = context_of(row);
    if (context <= 0 || is_left_out(row.number) || copier_.lacks_others(row)) return 0;
    return pass_ == Pass::training ? (context + length_ - 1) / length_ : 1;
  }

  void make(const Row& row, int64_t index, uint64_t /*key*/, Example& example) const override {
    check_features(row);
    copier_.copy_others(row, example);
    const int64_t context = context_of(row);
    const int64_t first =
        pass_ == Pass::training ? index * length_ : std::max<int64_t>(context - length_, 0);
    const int64_t count = std::min(length_, context - first);
    const Values items = row.cells[items_];
    int64_t place = -first;
    for (size_t event = 0; event < items.size() && place <= count; ++event) {
      if (items[event] == 0) continue;
      if (place > 0 && pass_ != Pass::prediction) example[next_][place - 1] = items[event];
      if (place >= 0 && place < count) copy_event(row, event, place, example);
      ++place;
    }
  }

 private:
  struct Sequence {
    int input, field;
  };

  /// How many of the row's items the model sees.
  int64_t context_of(const Row& row) const {
    const Values items = row.cells[items_];
    return std::ssize(items) - std::ranges::count(items, 0) - (pass_ == Pass::prediction ? 0 : 1);
  }

  void check_features(const Row& row) const {
    for (const auto& [input, field] : sequences_) {
      if (reader_.column(field).is_list) {
        reader_.require_same_length(row, field, items_);
      } else if (row.cells[field].empty()) {
        reader_.refuse(field, fmt::format("is null in row {}, which has items", row.number));
      }
    }
  }

  void copy_event(const Row& row, size_t event, int64_t place, Example& example) const {
    for (const auto& [input, field] : sequences_) {
      example[input][place] = row.cells[field][reader_.column(field).is_list ? event : 0];
    }
  }

  const TableReader& reader_;
  Pass pass_;
  Split split_;
  RowCopier copier_;
  int next_;
  int64_t length_;
  int items_ = 0;
  std::vector<Sequence> sequences_;
};

}  // namespace

std::unique_ptr<RowRecipe> event_rows(TableReader& reader, DataContext& context,
                                      const Split& split) {
  return std::make_unique<EventRows>(reader, context, split);
}

}  // namespace meshc::runtime
