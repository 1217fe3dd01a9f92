#pragma once

#include <nlohmann/json.hpp>
#include <string>

namespace meshc {

/// page/page.html, with `{{data}}` and each `{{FILE}}` of that folder filled in. Throws Failure.
std::string pageWith(const nlohmann::json& data);

}  // namespace meshc
