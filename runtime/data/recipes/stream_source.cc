// Examples from the tokens of joined tables, cut into pieces.
#include <algorithm>
#include <functional>
#include <utility>

#include "runtime/base/messages.h"
#include "runtime/data/recipes/token_file.h"
#include "runtime/data/shuffle/running_totals.h"

namespace meshc::runtime {
namespace {

class StreamSource final : public Source, private Pieces {
 public:
  StreamSource(std::vector<TokenFile*> files, DataContext& context, int64_t runs_per_block)
      : files_(std::move(files)),
        workspace_(context.workspace),
        recipe_(*context.stream_recipe),
        length_(recipe_.piece_length()),
        block_pieces_(pieces_in_block(length_)),
        runs_per_block_(runs_per_block),
        is_scanned_(std::ranges::any_of(files_, &TokenFile::needs_scan)) {
    for (const TokenFile* file : files_) {
      tokens_.add(file->values());
      file_rows_.add(file->rows());
    }
    // No example would ever check them.
    std::vector<int32_t> rest(unused_tokens());
    if (!rest.empty()) read_tokens(rows() * length_, std::ssize(rest), rest.data());
  }

  int64_t rows() const override { return tokens_.total() / length_; }
  int64_t unused_tokens() const override { return tokens_.total() % length_; }

  void read(int input, SampleKey sample, int64_t first, int64_t count, void* out) const override {
    const auto make = [&](Example& example) { recipe_.make(*this, sample, example); };
    workspace_.read(*this, input, sample, first, count, out, std::cref(make));
  }

  int64_t file_row(int64_t row) const override {
    const auto lock = workspace_.lock();
    // A block's at once, because each turn from reading tokens to this decodes a page again.
    const int64_t block = row / block_pieces_;
    if (block != located_block_) {
      starting_rows_.clear();
      const Range pieces = pieces_of(block);
      for (int64_t piece = pieces.begin; piece < pieces.end; ++piece) {
        const auto [file, token] = tokens_.locate(piece * length_);
        starting_rows_.push_back(file_rows_.before(file) + files_[file]->row_of(token));
      }
      located_block_ = block;
    }
    return starting_rows_[row % block_pieces_];
  }
  int64_t file_rows() const override { return file_rows_.total(); }

  Access access() const override { return is_scanned_ ? Access::by_blocks : Access::by_examples; }
  int64_t runs() const override {
    return (rows() + block_pieces_ - 1) / block_pieces_ * runs_per_block_;
  }
  int64_t first_row_of(int64_t run) const override {
    return pieces_of(run / runs_per_block_).part(run % runs_per_block_, runs_per_block_).begin;
  }
  void prefetch(int64_t row) const override {
    const auto lock = workspace_.lock();
    if (is_scanned_) decoded(row);
  }

 private:
  Range pieces_of(int64_t block) const {
    return {std::min(block * block_pieces_, rows()), std::min((block + 1) * block_pieces_, rows())};
  }

  /// Valid until the next call.
  const int32_t* decoded(int64_t piece) const {
    const Range run = run_holding(piece, pieces_of(piece / block_pieces_), runs_per_block_);
    const auto decode = [&](std::vector<int32_t>& tokens) {
      tokens.resize(run.size() * length_);
      read_tokens(run.begin * length_, std::ssize(tokens), tokens.data());
    };
    return workspace_.runs().get(*this, run.begin, std::cref(decode)) +
           (piece - run.begin) * length_;
  }

  void read_tokens(int64_t first, int64_t count, int32_t* out) const {
    for (int64_t done = 0; done < count;) {
      const auto [file, token] = tokens_.locate(first + done);
      const int64_t taken = std::min(count - done, files_[file]->values() - token);
      files_[file]->read_tokens(token, taken, out + done);
      done += taken;
    }
  }

  void read_piece(int64_t piece, int32_t* out) const override {
    if (is_scanned_) {
      std::copy_n(decoded(piece), length_, out);
    } else {
      read_tokens(piece * length_, length_, out);
    }
  }

  std::vector<TokenFile*> files_;
  Workspace& workspace_;
  const StreamRecipe& recipe_;
  int64_t length_, block_pieces_, runs_per_block_;
  bool is_scanned_;
  RunningTotals tokens_, file_rows_;  ///< By file.
  /// The row in which each piece of one block starts.
  mutable std::vector<int64_t> starting_rows_;
  mutable int64_t located_block_ = -1;
};

}  // namespace

std::unique_ptr<Source> join_tokens(std::vector<TokenFile*> files, DataContext& context,
                                    int64_t runs_per_block) {
  return std::make_unique<StreamSource>(std::move(files), context, runs_per_block);
}

}  // namespace meshc::runtime
