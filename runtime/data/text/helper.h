// The Python process that tokenizes. The executable holds its source, and so can be moved.
#pragma once

#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/data/text/cache.h"

namespace meshc::runtime {

struct HelperModule {
  const char* file_name;
  std::string_view source;
};

/// The files of the folder `helper`.
std::vector<HelperModule> helper_modules();

/// Gives `take` each line that the helper prints. Throws what it fails with.
void run_helper(const nlohmann::json& request, const CacheWork& work,
                const std::function<void(const std::string&)>& take);

}  // namespace meshc::runtime
