// The flags of a predicting executable.
#pragma once

#include <optional>
#include <string>

#include "runtime/client/common_options.h"

namespace meshc::runtime {

struct PredictionOptions : CommonOptions {
  std::string predict, checkpoint_dir;
};

/// Opens no file that a flag names. Gives nothing if it has printed the help.
std::optional<PredictionOptions> parse_prediction_options(const Program& program, int argc,
                                                          char** argv);

}  // namespace meshc::runtime
