#include "runtime/data/recipes/token_file.h"

#include <utility>

#include "runtime/base/messages.h"
#include "runtime/data/recipes/side_columns.h"

namespace meshc::runtime {
namespace {

std::unique_ptr<StreamRecipe> recipe_for(const TableReader& reader, DataContext& context) {
  const bool are_pairs = context.task() == Role::Task::sentence_pairs;
  if (!are_pairs && context.task() != Role::Task::corrupted_spans) return joined_documents(context);
  const Tokenizer& tokenizer = context.tokenizer_for(reader);
  note("{} has no labels, so {} are made from its tokens", reader.path(),
       are_pairs ? "masked pairs" : "corrupted spans");
  return are_pairs ? sentence_pairs(context, tokenizer) : corrupted_spans(context, tokenizer);
}

}  // namespace

TokenFile::TokenFile(TableReader reader, DataContext& context, const Input& tokens)
    : IndexedTable(std::move(reader), context.workspace) {
  reader_.choose(tokens);
  has_mask_ = reader_.has(kMaskColumn);
  if (has_mask_) reader_.choose(kMaskColumn, nullptr);
  honour_side_columns(reader_, context);
  if (!context.stream_recipe) context.stream_recipe = recipe_for(reader_, context);
  length_ = context.stream_recipe->piece_length();
  reader_.finish_choosing();
  if (const FlatTokens* flat = reader_.table().flat()) {
    values_ = flat->size();
    skipped_ = flat->empty_rows();
  }
}

std::string TokenFile::needs() const {
  return fmt::format("an example needs {} tokens, and there are {}", length_,
                     values_before_ + values_);
}

int64_t TokenFile::count_tokens(const Row& row) const {
  const int64_t count = std::ssize(row.cells[0]);
  if (count == 0 || !has_mask_) return count;
  reader_.require_same_length(row, 1, 0);
  return count - std::ranges::count(row.cells[1], 0);
}

void TokenFile::index(const Row& row) {
  const int64_t count = count_tokens(row);
  if (count == 0) ++skipped_;
  if (blocks_starting(count, pieces_in_block(length_) * length_) > 0) {
    entries_.push_back({row.number, items_});
  }
  items_ = values_ += count;
}

void TokenFile::read_tokens(int64_t first, int64_t count, int32_t* out) {
  if (!needs_scan()) {
    reader_.read_flat(first, count, out);
    return;
  }
  const int64_t end = first + count;
  for (auto [next, position] = start_for(first); position < end; ++next) {
    set_cursor({next, position});
    const Row& row = read_again(next);
    const Values mask = has_mask_ ? row.cells[1] : Values();
    for (size_t i = 0; i < row.cells[0].size() && position < end; ++i) {
      if (i < mask.size() && mask[i] == 0) continue;
      if (position++ >= first) *out++ = row.cells[0][i];
    }
  }
}

int64_t TokenFile::row_of(int64_t token) {
  if (!needs_scan()) return reader_.table().flat()->row_of(token);
  const IndexEntry entry = start_for(token);
  if (token < found_.items || entry.row > after_found_.row) after_found_ = entry;
  while (token >= after_found_.items) {
    found_ = after_found_;
    after_found_ = {found_.row + 1, found_.items + count_tokens(read_again(found_.row))};
  }
  return found_.row;
}

}  // namespace meshc::runtime
