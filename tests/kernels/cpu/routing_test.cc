#include "kernels/cpu/routing.h"

#include <gtest/gtest.h>

#include "kernels/cpu/parallel.h"
#include "tests/kernels/cpu/variants.h"
#include "tests/kernels/routing_case.h"

namespace meshc::kernels::cpu {
namespace {

using RoutingTest = VariantTest;

TEST_P(RoutingTest, MatchesPlainLoops) {
  use_threads(2);
  BlockedProducts products(GetParam().instructions);
  const Precision precision = GetParam().precision;
  for (uint64_t seed = 0; seed < 12; ++seed) {
    SCOPED_TRACE(seed);
    const testing::RoutingCase problem(seed, 1, precision);
    Stored x(problem.x, precision), table(problem.table, precision), g(problem.g, precision);
    Stored y = g, sorted_x = x, sorted_y = g;
    std::vector<int32_t> order(problem.order_size(), -1);
    std::vector<float> d_table = problem.table;
    routed_product(products, problem.shape, problem.ids.data(), x.data(), table.data(), y.data(),
                   order.data(), sorted_x.data(), sorted_y.data());
    routed_outer_product(products, problem.outer, problem.ids.data(), x.data(), d_table.data(),
                         g.data(), order.data(), sorted_x.data(), sorted_y.data());
    EXPECT_EQ(y.read(), problem.y);
    EXPECT_EQ(d_table, problem.d_table);
  }
}

INSTANTIATE_TEST_SUITE_P(Variants, RoutingTest, ::testing::ValuesIn(variants()));

}  // namespace
}  // namespace meshc::kernels::cpu
