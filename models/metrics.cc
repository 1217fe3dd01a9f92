#include "meshc/metrics.h"

#include <numbers>

namespace meshc {

void report_accuracy(Model& m, const std::string& name, Tensor guesses, Tensor labels,
                     Where where) {
  const Caller caller(where);
  const Tensor counted = labels != kNoLabel;
  m.metric(name, counted && guesses == labels, counted, Better::higher);
}

void report_ranking(Model& m, Tensor scores, Tensor labels, const Dim& classes,
                    const std::vector<int>& cutoffs, Where here) {
  const Caller caller(here);
  const Tensor counted = labels != kNoLabel;
  const Tensor own = sum(where(iota(classes) == labels, scores, 0), classes);
  // The label counts itself, so ranks start at 1. A NaN is below nothing.
  const Tensor rank = cast(sum(cast(!(scores < own), DType::i32), classes), DType::f32);
  for (const int cutoff : cutoffs) {
    const std::string at = "@" + std::to_string(cutoff);
    const Tensor hit = counted && rank <= cutoff;
    m.metric("recall" + at, hit, counted, Better::higher);
    m.metric("ndcg" + at, where(hit, std::numbers::ln2 / log(rank + 1), 0), counted,
             Better::higher);
    m.metric("mrr" + at, where(hit, 1 / rank, 0), counted, Better::higher);
  }
}

}  // namespace meshc
