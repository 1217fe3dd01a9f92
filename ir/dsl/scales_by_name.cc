#include "ir/dsl/scales_by_name.h"

#include <fnmatch.h>

#include "ir/dsl/fine_tuning.h"
#include "ir/dsl/sparse_update.h"

using namespace meshc::named;

namespace meshc {
namespace {

VariableOp variableOf(Recorder& r, const Update::Parameter& parameter) {
  return readBehind(r.value(parameter.value)).lookUpVariable(*r.symbols);
}

bool matches(const ScaleByName& scale, const std::string& name) {
  return fnmatch(scale.pattern.c_str(), name.c_str(), 0) == 0;
}

/// `base` times the factor of each stored tensor, which is that of the last pattern that matches.
Tensor scaled(Recorder& r, Tensor base, VariableOp variable, llvm::ArrayRef<ScaleByName> scales,
              double otherwise) {
  if (scales.empty() && otherwise == 1) return base;
  const auto factors = llvm::map_to_vector(variable.getStoredNames(), [&](const std::string& name) {
    double factor = otherwise;
    for (const ScaleByName& scale : scales) factor = matches(scale, name) ? scale.factor : factor;
    return factor;
  });
  if (llvm::all_equal(factors)) return factors[0] == 1 ? base : base * factors[0];
  const Tensor item = itemNumbers(r, variable);
  Tensor factor = constant(factors[0]);
  for (size_t i = 1; i < factors.size(); ++i) {
    if (factors[i] != factors[i - 1]) factor = where(item >= i, factors[i], factor);
  }
  return base * factor;
}

bool isNamedBy(VariableOp variable, llvm::ArrayRef<ScaleByName> scales) {
  return !scales.empty() && llvm::any_of(variable.getStoredNames(), [&](const std::string& name) {
    return llvm::any_of(scales, [&](const ScaleByName& scale) { return matches(scale, name); });
  });
}

void requireMatches(Recorder& r, const Update& update, llvm::ArrayRef<ScaleByName> scales,
                    llvm::StringRef flag) {
  for (const ScaleByName& scale : scales) {
    if (llvm::any_of(update.parameters, [&](const Update::Parameter& p) {
          return isNamedBy(variableOf(r, p), scale);
        }))
      continue;
    r.fail("{0} '{1}' matches no trained parameter; a pattern must match a whole name{2}", flag,
           scale.pattern,
           update.parameters.empty()
               ? ""
               : ", such as '" + variableOf(r, update.parameters.back()).getStoredNames()[0] + "'");
  }
}

}  // namespace

void scaleByName(Recorder& r, Update& update) {
  const Settings& settings = r.settings;
  requireMatches(r, update, settings.rateScales, "--lr-scale");
  requireMatches(r, update, settings.decayScales, "--decay-scale");
  for (Update::Parameter& p : update.parameters) {
    const VariableOp variable = variableOf(r, p);
    const bool isMatrix = p.axes.size() >= 2;
    p.learning_rate = scaled(r, update.learning_rate, variable, settings.rateScales, 1);
    if (isMatrix || isNamedBy(variable, settings.decayScales))
      p.weight_decay =
          scaled(r, update.weight_decay, variable, settings.decayScales, isMatrix ? 1 : 0);
  }
}

void checkScalesAreUsed(Recorder& r, const Update& update) {
  for (const Update::Parameter& p : update.parameters) {
    const auto check = [&](Tensor own, llvm::ArrayRef<ScaleByName> scales, llvm::StringRef flag,
                           llvm::StringRef field) {
      if (!isNamedBy(variableOf(r, p), scales) || !r.value(own).value.use_empty()) return;
      r.fail(
          "the optimizer {0} would ignore {1} for '{2}'; drop the flag, or use the parameter's own "
          "{3}",
          r.settings.optimizer, flag, p.name, field);
    };
    check(p.learning_rate, r.settings.rateScales, "--lr-scale", "learning_rate");
    check(p.weight_decay, r.settings.decayScales, "--decay-scale", "weight_decay");
  }
}

}  // namespace meshc
