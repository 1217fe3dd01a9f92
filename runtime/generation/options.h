// The flags of a generating executable.
#pragma once

#include <optional>
#include <set>
#include <string>

#include "runtime/client/common_options.h"
#include "runtime/decoding/settings.h"

namespace meshc::runtime {

struct GenerationOptions : CommonOptions {
  std::optional<std::string> prompt;
  std::string predict;
  /// Only those that `given` names count.
  DecodingSettings decoding;
  std::set<std::string> given;
};

/// Opens no file that a flag names. Gives nothing if it has printed the help.
std::optional<GenerationOptions> parse_generation_options(const Program& program, int argc,
                                                          char** argv);

/// Those of --init, with what the flags change.
DecodingSettings decoding_settings(const Program& program, const GenerationOptions& options);

}  // namespace meshc::runtime
