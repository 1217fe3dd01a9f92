#include "runtime/launch/world.h"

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

World& alone() {
  static Alone world;
  return world;
}

}  // namespace meshc::runtime
