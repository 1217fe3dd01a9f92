// Checks an imported model against what PyTorch gave for a batch, which meshc_export.py records.
#pragma once

#include "tools/import/import.h"
#include "tools/load/model_source.h"

namespace meshc {

bool hasSample(const importer::Archive& archive);

/// Trains the model in `folder` for a step on the sample. If the loss and gradients are PyTorch's,
/// the result says how closely. Throws Failure.
std::string compareWithSample(const importer::Archive& archive,
                              const importer::ImportedModel& model, const std::string& folder,
                              Report& report);

}  // namespace meshc
