#include "runtime/data/holdout.h"

#include <utility>

namespace meshc::runtime {
namespace {

class SharedSource final : public Source {
 public:
  SharedSource(std::unique_ptr<Source> whole, const Share& share, const std::vector<Input>& inputs)
      : whole_(std::move(whole)), share_(share), inputs_(inputs) {}

  int64_t rows() const override { return share_.before(whole_->rows()); }
  void read(int input, Pick pick, int64_t first, int64_t count, void* out) const override {
    if (inputs_[input].example_rank > 0) {
      pick = {whole_row(pick.row), pick.key, whole_row(pick.other_row)};
    }
    whole_->read(input, pick, first, count, out);
  }
  int64_t file_row(int64_t row) const override { return whole_->file_row(whole_row(row)); }
  int64_t file_rows() const override { return whole_->file_rows(); }
  int64_t unused_tokens() const override { return whole_->unused_tokens(); }
  Access access() const override { return whole_->access(); }
  int64_t blocks() const override { return whole_->blocks(); }
  int64_t first_row_of(int64_t block) const override {
    return share_.before(whole_->first_row_of(block));
  }

 private:
  int64_t whole_row(int64_t row) const {
    int64_t low = row;
    int64_t high = whole_->rows() - 1;
    while (low < high) {
      const int64_t middle = low + (high - low) / 2;
      if (share_.before(middle + 1) > row) {
        high = middle;
      } else {
        low = middle + 1;
      }
    }
    return low;
  }

  std::unique_ptr<Source> whole_;
  Share share_;
  const std::vector<Input>& inputs_;
};

}  // namespace

std::unique_ptr<Source> share_of(std::unique_ptr<Source> whole, const Share& share,
                                 const std::vector<Input>& inputs) {
  return std::make_unique<SharedSource>(std::move(whole), share, inputs);
}

}  // namespace meshc::runtime
