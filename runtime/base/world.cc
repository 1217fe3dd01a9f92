#include "runtime/base/world.h"

#include "runtime/base/host_limits.h"

namespace meshc::runtime {
namespace {

class Alone final : public World {
 public:
  int process() const override { return 0; }
  int processes() const override { return 1; }
  std::vector<std::string> exchange(std::string_view /*purpose*/, std::string_view text) override {
    return {std::string(text)};
  }
  void report_progress() override {}
};

}  // namespace

std::unique_ptr<Collectives> World::connect(const Program& /*program*/) { return nullptr; }

int World::take_cores() { return usable_cores(); }

World& alone() {
  static Alone world;
  return world;
}

}  // namespace meshc::runtime
