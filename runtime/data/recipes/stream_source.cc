// Examples from the tokens of joined tables, cut into pieces.
#include <algorithm>
#include <functional>
#include <utility>

#include "runtime/data/recipes/token_file.h"
#include "runtime/data/running_totals.h"
#include "runtime/messages.h"

namespace meshc::runtime {
namespace {

class StreamSource final : public Source, private Pieces {
 public:
  StreamSource(std::vector<TokenFile*> files, DataContext& context)
      : files_(std::move(files)),
        workbench_(context.workbench),
        recipe_(*context.stream_recipe),
        length_(recipe_.piece_length()),
        block_pieces_(pieces_in_block(length_)),
        is_scanned_(std::ranges::any_of(files_, &TokenFile::needs_scan)) {
    for (const TokenFile* file : files_) {
      tokens_.add(file->tokens());
      file_rows_.add(file->rows());
    }
    // No example would ever check them.
    std::vector<int32_t> rest(unused_tokens());
    if (!rest.empty()) read_tokens(rows() * length_, std::ssize(rest), rest.data());
  }

  int64_t rows() const override { return tokens_.total() / length_; }
  int64_t unused_tokens() const override { return tokens_.total() % length_; }

  void read(int input, Pick pick, int64_t first, int64_t count, void* out) const override {
    const auto make = [&](Example& example) { recipe_.make(*this, pick, example); };
    workbench_.read(*this, input, pick, first, count, out, std::cref(make));
  }

  int64_t file_row(int64_t row) const override {
    const auto lock = workbench_.lock();
    // A block's at once, because each turn from reading tokens to this decodes a page again.
    const int64_t block = row / block_pieces_;
    if (block != located_block_) {
      starting_rows_.clear();
      for (int64_t piece = first_row_of(block); piece < first_row_of(block + 1); ++piece) {
        const auto [file, token] = tokens_.locate(piece * length_);
        starting_rows_.push_back(file_rows_.before(file) + files_[file]->row_of(token));
      }
      located_block_ = block;
    }
    return starting_rows_[row % block_pieces_];
  }
  int64_t file_rows() const override { return file_rows_.total(); }

  Access access() const override { return is_scanned_ ? Access::by_blocks : Access::by_examples; }
  int64_t blocks() const override { return (rows() + block_pieces_ - 1) / block_pieces_; }
  int64_t first_row_of(int64_t block) const override {
    return std::min(block * block_pieces_, rows());
  }

 private:
  void read_tokens(int64_t first, int64_t count, int32_t* out) const {
    for (int64_t done = 0; done < count;) {
      const auto [file, token] = tokens_.locate(first + done);
      const int64_t taken = std::min(count - done, files_[file]->tokens() - token);
      files_[file]->read_tokens(token, taken, out + done);
      done += taken;
    }
  }

  void read_piece(int64_t piece, int32_t* out) const override {
    if (!is_scanned_) {
      read_tokens(piece * length_, length_, out);
      return;
    }
    const int64_t number = piece / block_pieces_;
    const auto decode = [&](Workbench::Block& block) {
      block.resize((first_row_of(number + 1) - first_row_of(number)) * length_);
      read_tokens(first_row_of(number) * length_, std::ssize(block), block.data());
    };
    const Workbench::Block& block = workbench_.block(*this, number, std::cref(decode));
    std::copy_n(block.begin() + piece % block_pieces_ * length_, length_, out);
  }

  std::vector<TokenFile*> files_;
  Workbench& workbench_;
  const StreamRecipe& recipe_;
  int64_t length_, block_pieces_;
  bool is_scanned_;
  RunningTotals tokens_, file_rows_;  ///< By file.
  /// The row in which each piece of one block starts.
  mutable std::vector<int64_t> starting_rows_;
  mutable int64_t located_block_ = -1;
};

}  // namespace

std::unique_ptr<Source> join_tokens(std::vector<TokenFile*> files, DataContext& context) {
  return std::make_unique<StreamSource>(std::move(files), context);
}

}  // namespace meshc::runtime
