#include "tools/verify/comparison.h"

#include <cmath>

#include "tools/base/diagnostics.h"

namespace meshc {
namespace {

/// Of a loss or metric, and of a gradient's largest entry. What is mathematically zero is allowed
/// an absolute `floor`; a gradient also that share of the model's largest gradient entry. A
/// prediction counts as a gradient does. Rounding can break a tie, so the share `ids` of predicted
/// integers may differ.
struct Tolerances {
  double scalar, gradient, floor, ids;
};
constexpr Tolerances kFull{2e-5, 5e-5, 1e-6, 1e-3}, kNarrow{2e-2, 5e-2, 1e-3, 5e-2};
/// A few perturbed runs need not have met the worst of it.
constexpr double kNoiseMargin = 2;

double largestOf(llvm::ArrayRef<double> entries) {
  double largest = 0;
  for (const double entry : entries) largest = std::max(largest, std::abs(entry));
  return largest;
}

}  // namespace

Comparer::Comparer(named::ProgramOp program, const Results& actual, const Results& expected)
    : actual(actual), expected(expected) {
  using enum Quantity::Kind;
  const bool isFull = program.getPrecision() == named::Precision::f32 &&
                      program.getReducePrecision() == named::Precision::f32;
  const Tolerances tolerances = isFull ? kFull : kNarrow;
  double floor = kFull.floor;
  // In the order in which the model uses them.
  for (named::VariableOp op : program.getOps<named::VariableOp>()) {
    for (const std::string& name : op.getStoredNames()) {
      if (!expected.gradients.contains(name)) continue;
      quantities.push_back({Gradient, name, op.getLoc(), [name](const Results& results) {
                              const std::vector<float>& entries = results.gradients.at(name);
                              return std::vector<double>(entries.begin(), entries.end());
                            }});
      floor = std::max(floor, tolerances.floor * largestOf(quantities.back().read(expected)));
    }
  }
  for (const size_t step : llvm::seq(expected.losses.size())) {
    quantities.push_back({Loss, std::to_string(step + 1), program.getLoc(),
                          [step](const Results& r) { return std::vector{r.losses.at(step)}; }});
  }
  for (const std::string& name : llvm::make_first_range(expected.metrics)) {
    quantities.push_back({Metric, name, program.getLoc(),
                          [name](const Results& r) { return std::vector{r.metrics.at(name)}; }});
  }
  for (const std::string& name : llvm::make_first_range(expected.predictions)) {
    quantities.push_back({Prediction, name, program.getLoc(), [name](const Results& r) {
                            return std::vector<double>(r.predictions.at(name).begin(),
                                                       r.predictions.at(name).end());
                          }});
  }
  for (const auto& entry : expected.predictedIds) {
    quantities.push_back({PredictedIds, entry.first, program.getLoc(), [&entry](const Results& r) {
                            const auto differing = llvm::count_if(
                                llvm::zip_equal(r.predictedIds.at(entry.first), entry.second),
                                [](auto ids) { return std::get<0>(ids) != std::get<1>(ids); });
                            return std::vector{static_cast<double>(differing) /
                                               static_cast<double>(entry.second.size())};
                          }});
  }
  for (Quantity& q : quantities) {
    const std::vector<double> wanted = q.read(expected);
    q.error = distance(q.read(actual), wanted);
    q.tolerance =
        q.kind == PredictedIds ? tolerances.ids
        : q.kind == Gradient || q.kind == Prediction
            ? std::max(tolerances.gradient * largestOf(wanted), floor)
            : std::max(tolerances.scalar * largestOf(wanted), q.kind == Metric ? kFull.floor : 0);
  }
}

Comparer::Distance Comparer::distance(llvm::ArrayRef<double> x, llvm::ArrayRef<double> y) {
  Distance found;
  for (const auto [a, b] : llvm::zip_equal(x, y)) {
    if (a == b || (std::isnan(a) && std::isnan(b))) continue;
    const double gap = std::isnan(a - b) ? INFINITY : std::abs(a - b);
    found.largest = std::max(found.largest, gap);
    found.typical += gap * gap;
  }
  found.typical = std::sqrt(found.typical / static_cast<double>(x.size()));
  return found;
}

/// A kink moves few entries far, so the mean square still shows a small fault in all of them.
double Comparer::Quantity::usage() const {
  if (error.largest == 0) return 0;
  return std::max(error.largest / (tolerance + kNoiseMargin * noise.largest),
                  error.typical / (tolerance + kNoiseMargin * noise.typical));
}

void Comparer::allowFor(const Results& perturbed) {
  allowsNoise = true;
  for (Quantity& q : quantities) {
    const Distance noise = distance(q.read(perturbed), q.read(expected));
    if (!std::isfinite(noise.largest)) continue;
    q.noise = {std::max(q.noise.largest, noise.largest), std::max(q.noise.typical, noise.typical)};
  }
}

Diagnostic Comparer::describe(const Quantity& q) const {
  if (q.kind == Quantity::Kind::Prediction || q.kind == Quantity::Kind::PredictedIds) {
    return {"departs",
            say("the prediction '{0}' departs from one device's {1} {2:e2}; {3:e2} is allowed",
                q.name, q.kind == Quantity::Kind::Prediction ? "by" : "in a share of",
                q.error.largest, q.tolerance)};
  }
  if (q.kind != Quantity::Kind::Gradient) {
    const std::string what = q.kind == Quantity::Kind::Loss ? "the loss of step " + q.name
                                                            : say("the evaluation's '{0}'", q.name);
    return {"departs", say("{0} is {1:e7}, but {2:e7} on one device", what, q.read(actual)[0],
                           q.read(expected)[0])};
  }
  const auto departing = llvm::count_if(
      quantities, [&](const Quantity& other) { return other.kind == q.kind && other.usage() > 1; });
  return {"departs",
          say("the gradient of '{0}' departs from one device's by {1:e2}; {2:e2} is allowed",
              q.name, q.error.largest, q.error.largest / q.usage()),
          {say("{0} of {1} gradients depart", departing, expected.gradients.size())}};
}

std::vector<Diagnostic> Comparer::departures() const {
  std::vector<Diagnostic> found;
  std::set<Quantity::Kind> reported;
  for (const Quantity& q : quantities) {
    if (q.usage() > 1 && reported.insert(q.kind).second)
      found.push_back(at(q.location, describe(q)));
  }
  return found;
}

std::string Comparer::describeAgreement() const {
  using enum Quantity::Kind;
  std::map<Quantity::Kind, double> worst;
  for (const Quantity& q : quantities) worst[q.kind] = std::max(worst[q.kind], q.usage());
  if (expected.losses.empty()) {
    return say("the predictions agree with one device's; the worst uses {0:P1} of its tolerance\n",
               std::max(worst[Prediction], worst[PredictedIds]));
  }
  std::string text = say(
      "{0} losses and {1} gradients agree with one device's; the worst use {2:P1} and {3:P1} of "
      "their tolerances\n",
      expected.losses.size(), expected.gradients.size(), worst[Loss], worst[Gradient]);
  if (!expected.metrics.empty()) {
    text += say("the evaluation agrees too; its worst metric uses {0:P1}\n", worst[Metric]);
  }
  if (allowsNoise) {
    text +=
        "the tolerances include how far one device departs from itself when the last bits of "
        "its weights change\n";
  }
  return text;
}

}  // namespace meshc
