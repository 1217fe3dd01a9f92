#include "runtime/training/stats.h"

#include <nlohmann/json.hpp>

namespace meshc::runtime {

int64_t DeviceStats::bytes_exchanged() const {
  int64_t total = 0;
  for (const CollectiveCount& call : collectives) total += call.bytes * call.count;
  return total;
}

std::string stats_text(const Mesh& mesh, const DeviceStats& stats) {
  using Json = nlohmann::ordered_json;
  Json calls = Json::array();
  for (const CollectiveCount& call : stats.collectives) {
    Json axes = Json::array();
    for (const int axis : call.axes) axes.push_back(mesh[axis].name);
    calls.push_back({{"kind", call.kind},
                     {"axes", axes},
                     {"elements", call.elements},
                     {"bytes", call.bytes},
                     {"count", call.count}});
  }
  Json json{{"device", stats.device}, {"arena_bytes", stats.arena_bytes}};
  if (stats.gpu_bytes != 0) json["gpu_bytes"] = stats.gpu_bytes;
  json["collectives"] = calls;
  return json.dump() + "\n";
}

}  // namespace meshc::runtime
