#include "runtime/base/mesh.h"

#include <gtest/gtest.h>

namespace meshc::runtime {
namespace {

const Mesh kMesh{{"x", 2}, {"y", 3}, {"z", 4}};

TEST(Mesh, NumbersDevicesRowMajor) {
  EXPECT_EQ(device_count({}), 1);
  EXPECT_EQ(device_count(kMesh), 24);
  EXPECT_EQ(coordinates(kMesh, 19), (std::vector{1, 1, 3}));
}

TEST(Mesh, OrdersAGroupByItsAxes) {
  EXPECT_EQ(group_members(kMesh, {}, 19), std::vector{19});
  EXPECT_EQ(group_members(kMesh, {0, 1}, 19), (std::vector{3, 7, 11, 15, 19, 23}));
  EXPECT_EQ(group_members(kMesh, {1, 0}, 19), (std::vector{3, 15, 7, 19, 11, 23}));
  EXPECT_EQ(group_index(kMesh, {0, 1}, 19), 4);
  EXPECT_EQ(group_index(kMesh, {1, 0}, 19), 3);
}

}  // namespace
}  // namespace meshc::runtime
