// Examples from all of a column's tokens, joined and cut into pieces.
#include <algorithm>
#include <functional>
#include <utility>

#include "runtime/data/indexed_table.h"
#include "runtime/data/recipes/draws.h"
#include "runtime/data/recipes/recipe.h"
#include "runtime/messages.h"

namespace meshc::runtime {
namespace {

/// Tokenizers write this column beside rows that they may have padded.
constexpr const char* kMaskColumn = "attention_mask";

std::unique_ptr<StreamRecipe> recipe_for(const TableReader& reader, DataContext& context) {
  const bool are_pairs = context.task() == Role::Task::sentence_pairs;
  if (!are_pairs && context.task() != Role::Task::corrupted_spans) return joined_documents(context);
  const Tokenizer& tokenizer = context.tokenizer_for(reader);
  context.mention("labels",
                  fmt::format("{} has no labels, so {} are made from its tokens", reader.path(),
                              are_pairs ? "masked pairs" : "corrupted spans"));
  return are_pairs ? sentence_pairs(context, tokenizer) : corrupted_spans(context, tokenizer);
}

class StreamSource final : public Source, public IndexedTable, private Pieces {
 public:
  StreamSource(TableReader reader, DataContext& context, const Input& tokens)
      : IndexedTable(std::move(reader)), workbench_(context.workbench) {
    reader_.choose(tokens);
    if (reader_.has(kMaskColumn)) reader_.choose(kMaskColumn, nullptr);
    recipe_ = recipe_for(reader_, context);
    length_ = recipe_->piece_length();
    block_pieces_ = std::max<int64_t>(kBlockValues / length_, 1);
    reader_.finish_choosing();
  }

  int64_t rows() const override { return tokens() / length_; }

  void read(int input, Pick pick, int64_t first, int64_t count, void* out) const override {
    const auto make = [&](Example& example) { recipe_->make(*this, pick, example); };
    workbench_.read(*this, input, pick, first, count, out, std::cref(make));
  }

  IndexedTable* table() override { return this; }
  bool needs_scan() const override { return reader_.table().flat() == nullptr; }
  std::string needs() const override {
    return fmt::format("an example needs {} tokens from one file, and {} has {}", length_, path(),
                       tokens());
  }

  int64_t blocks() const override { return (rows() + block_pieces_ - 1) / block_pieces_; }
  int64_t first_row_of(int64_t block) const override {
    return std::min(block * block_pieces_, rows());
  }

 private:
  int64_t tokens() const { return needs_scan() ? items_ : reader_.table().flat()->size(); }

  int64_t index(const Row& row) override {
    int64_t count = std::ssize(row.cells[0]);
    if (count > 0 && reader_.feeds() > 1) {
      if (std::ssize(row.cells[1]) != count) {
        reader_.refuse(1,
                       fmt::format("has {} values in row {}, but '{}' has {}", row.cells[1].size(),
                                   row.number, reader_.column(0).name, count));
      }
      count -= std::ranges::count(row.cells[1], 0);
    }
    if (count == 0) ++skipped_;
    while (std::ssize(marks_) * block_pieces_ * length_ < items_ + count) {
      marks_.push_back({row.number, items_});
    }
    return count;
  }

  void decode(int64_t number, Workbench::Block& block) const {
    const int64_t end = first_row_of(number + 1) * length_;
    const int64_t begin = first_row_of(number) * length_;
    int64_t position = marks_[number].items;
    for (int64_t next = marks_[number].row; position < end; ++next) {
      if (next >= reader_.table().rows()) fail("{} has changed during the job", path());
      const Row& row = reader_.read(next);
      const Values mask = row.cells.size() > 1 ? row.cells[1] : Values();
      for (size_t i = 0; i < row.cells[0].size() && position < end; ++i) {
        if (i < mask.size() && mask[i] == 0) continue;
        if (position++ >= begin) block.push_back(row.cells[0][i]);
      }
    }
  }

  void read_piece(int64_t piece, int32_t* out) const override {
    if (!needs_scan()) {
      workbench_.turn_to(reader_);
      reader_.read_flat(piece * length_, length_, out);
      return;
    }
    const int64_t number = piece / block_pieces_;
    const auto decode_block = [&](Workbench::Block& block) { decode(number, block); };
    const Workbench::Block& block = workbench_.block(reader_, number, std::cref(decode_block));
    std::copy_n(block.begin() + piece % block_pieces_ * length_, length_, out);
  }

  /// All pieces of a block draw on one other block, so that few are decoded.
  int64_t other_piece(int64_t piece, uint64_t key) const override {
    const auto other_than = [](int64_t own, int64_t count, uint64_t draw) {
      return count == 1 ? own : (own + 1 + Draws(draw).below(count - 1)) % count;
    };
    if (blocks() == 1) return other_than(piece, rows(), key);
    const int64_t own = piece / block_pieces_;
    const int64_t block = other_than(own, blocks(), own);
    return first_row_of(block) + Draws(key).below(first_row_of(block + 1) - first_row_of(block));
  }

  Workbench& workbench_;
  std::unique_ptr<StreamRecipe> recipe_;
  int64_t length_ = 0, block_pieces_ = 0;
};

}  // namespace

std::unique_ptr<Source> open_stream(TableReader reader, DataContext& context, const Input& tokens) {
  return std::make_unique<StreamSource>(std::move(reader), context, tokens);
}

}  // namespace meshc::runtime
