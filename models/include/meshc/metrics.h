// Metrics of scores against labels. None counts `kNoLabel`, and none gathers split scores.
#pragma once

#include "meshc/meshc.h"

namespace meshc {

/// The share of the labels that equal their guess.
void report_accuracy(Model& m, const std::string& name, Tensor guesses, Tensor labels,
                     Where where = Where::current());

/// "recall@K", "ndcg@K" and "mrr@K" for each of `cutoffs`. A label ranks below all that tie with
/// it.
void report_ranking(Model& m, Tensor scores, Tensor labels, const Dim& classes,
                    const std::vector<int>& cutoffs, Where where = Where::current());

}  // namespace meshc
