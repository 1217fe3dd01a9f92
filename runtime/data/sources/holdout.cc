#include "runtime/data/sources/holdout.h"

#include <algorithm>
#include <ranges>
#include <utility>

namespace meshc::runtime {
namespace {

class SplitSource final : public Source {
 public:
  SplitSource(std::unique_ptr<Source> whole, const Split& split, const std::vector<Input>& inputs)
      : whole_(std::move(whole)), split_(split), inputs_(inputs) {}

  int64_t rows() const override { return split_.before(whole_->rows()); }
  void read(int input, SampleKey sample, int64_t first, int64_t count, void* out) const override {
    if (inputs_[input].example_rank > 0) {
      sample = {whole_row(sample.row), sample.key, whole_row(sample.other_row)};
    }
    whole_->read(input, sample, first, count, out);
  }
  int64_t length_of(int64_t row) const override { return whole_->length_of(whole_row(row)); }
  int64_t file_row(int64_t row) const override { return whole_->file_row(whole_row(row)); }
  int64_t file_rows() const override { return whole_->file_rows(); }
  int64_t unused_tokens() const override { return whole_->unused_tokens(); }
  Access access() const override { return whole_->access(); }
  int64_t runs() const override { return whole_->runs(); }
  int64_t first_row_of(int64_t run) const override {
    return split_.before(whole_->first_row_of(run));
  }
  void prefetch(int64_t row) const override { whole_->prefetch(whole_row(row)); }

 private:
  int64_t whole_row(int64_t row) const {
    return *std::ranges::partition_point(std::views::iota(row, whole_->rows()), [&](int64_t whole) {
      return split_.before(whole + 1) <= row;
    });
  }

  std::unique_ptr<Source> whole_;
  Split split_;
  const std::vector<Input>& inputs_;
};

}  // namespace

std::unique_ptr<Source> split_of(std::unique_ptr<Source> whole, const Split& split,
                                 const std::vector<Input>& inputs) {
  return std::make_unique<SplitSource>(std::move(whole), split, inputs);
}

}  // namespace meshc::runtime
