#include "runtime/data/mixture.h"

#include <algorithm>
#include <iterator>
#include <numeric>

#include "runtime/base/messages.h"
#include "runtime/data/data_files.h"
#include "runtime/data/formats/formats.h"
#include "runtime/data/sources/holdout.h"

namespace meshc::runtime {
namespace {

class PartsSource : public Source {
 public:
  explicit PartsSource(const MixedParts& parts) : parts_(parts) {}

  void read(int input, SampleKey sample, int64_t first, int64_t count, void* out) const override {
    const auto [part, position] = locate(sample.row);
    parts_[part]->read(input, 1, position, first, count, out);
  }
  /// So that a batch is read under one lock, which the parts rely on.
  Access access() const override { return Access::by_blocks; }

 protected:
  /// A part, and a position in its own stream.
  virtual RunningTotals::Place locate(int64_t row) const = 0;

  const MixedParts& parts_;
};

/// The first part takes evenly spaced rows, the second does so among the rest, and so on. Any row
/// is thus found without those before it.
class Mixture final : public PartsSource {
 public:
  Mixture(const MixedParts& parts, const std::vector<double>& weights) : PartsSource(parts) {
    for (auto weight = weights.begin(); weight + 1 < weights.end(); ++weight) {
      shares_.emplace_back(*weight / std::accumulate(weight, weights.end(), 0.0), Pass::evaluation,
                           0);
    }
  }

  int64_t rows() const override { return INT64_MAX - INT32_MAX; }

 private:
  RunningTotals::Place locate(int64_t row) const override {
    int64_t part = 0;
    for (; part < std::ssize(shares_); ++part) {
      if (shares_[part].has(row)) return {part, shares_[part].before(row)};
      row -= shares_[part].before(row);
    }
    return {part, row};
  }

  std::vector<Split> shares_;
};

class Concatenation final : public PartsSource {
 public:
  explicit Concatenation(const MixedParts& parts) : PartsSource(parts) {
    for (const auto& part : parts) {
      rows_.add(part->rows());
      file_rows_.add(part->source_rows());
    }
  }

  int64_t rows() const override { return rows_.total(); }
  int64_t file_row(int64_t row) const override {
    const auto [part, own] = locate(row);
    return file_rows_.before(part) + parts_[part]->source_row(own);
  }
  int64_t file_rows() const override { return file_rows_.total(); }

 private:
  RunningTotals::Place locate(int64_t row) const override { return rows_.locate(row); }

  RunningTotals rows_, file_rows_;  ///< By part.
};

}  // namespace

std::unique_ptr<Source> mixture_of(const MixedParts& parts, const std::vector<double>& weights) {
  return std::make_unique<Mixture>(parts, weights);
}

std::unique_ptr<Source> concatenation_of(const MixedParts& parts) {
  return std::make_unique<Concatenation>(parts);
}

void refuse_shared_files(const MixedParts& parts) {
  std::vector<std::string> files;
  // Two indices may well be the same, for different tokens.
  const auto holds_rows = [](const std::string& file) { return extension_of(file) != ".idx"; };
  for (const auto& part : parts)
    std::ranges::copy_if(part->files(), std::back_inserter(files), holds_rows);
  if (const auto repeated = find_repeated_file(files)) {
    fail(
        "--mix has {} and {}, which are one file or copies of one, so rows that --eval-fraction "
        "holds out would be trained on; give only one",
        repeated->first, repeated->second);
  }
}

}  // namespace meshc::runtime
