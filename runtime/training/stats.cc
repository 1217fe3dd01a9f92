#include "runtime/training/stats.h"

#include <nlohmann/json.hpp>

namespace meshc::runtime {

std::string stats_text(const Mesh& mesh, int64_t arena_bytes,
                       const std::vector<CollectiveCount>& collectives) {
  using Json = nlohmann::ordered_json;
  Json calls = Json::array();
  for (const CollectiveCount& call : collectives) {
    Json axes = Json::array();
    for (const int axis : call.axes) axes.push_back(mesh[axis].name);
    calls.push_back({{"kind", call.kind},
                     {"axes", axes},
                     {"elements", call.elements},
                     {"bytes", call.bytes},
                     {"count", call.count}});
  }
  return Json{{"arena_bytes", arena_bytes}, {"collectives", calls}}.dump() + "\n";
}

}  // namespace meshc::runtime
