// Reports, for people and for CI systems. Whatever a user's names hold, they stay text.
#pragma once

#include "meshc/check.h"
#include "tools/check/placement.h"
#include "tools/plan/plan.h"

namespace meshc {

std::string formatCosts(const std::string& name, const Costs& costs);
/// A line, if the hardware is not of the kind that the costs are for.
std::string otherTargetNote(const Costs& costs);
/// One line for an entry of a manifest.
std::string formatVerdict(const Report& report);
std::string formatPlans(const Planning& planning);
std::string formatPlacement(const TensorPlacement& placement);

/// The message, the notes and the fixes, a line each.
std::string fullMessage(const Diagnostic& diagnostic);
const char* severityName(const Diagnostic& diagnostic);

std::string formatJson(const Report& report);
std::string formatJson(const std::vector<Report>& reports);
std::string formatJson(const Report& report, const std::optional<TensorPlacement>& placement);
std::string formatJson(const Planning& planning);
std::string formatSarif(const std::vector<Report>& reports);

std::string formatJunit(const std::vector<Report>& reports);
std::string formatGithub(const std::vector<Report>& reports);

}  // namespace meshc
