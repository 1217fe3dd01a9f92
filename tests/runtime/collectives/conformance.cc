#include "tests/runtime/collectives/conformance.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <vector>

namespace meshc::runtime::test {
namespace {

const Program kProgram{.mesh = {{"x", 2}, {"y", 3}, {"z", 1}},
                       .groups = {{0}, {1}, {0, 1}, {1, 0}, {2}}};
constexpr int kEveryone = 2;

/// One device's view of one group, with the members spelled out.
struct Group {
  int id;
  std::vector<int> members;
  int rank;

  int size() const { return static_cast<int>(members.size()); }
  int self() const { return static_cast<int>(std::ranges::find(members, rank) - members.begin()); }
};

std::vector<Group> groups_of(int rank) {
  const int row = rank / 3 * 3;
  return {{0, {rank % 3, rank % 3 + 3}, rank},
          {1, {row, row + 1, row + 2}, rank},
          {kEveryone, {0, 1, 2, 3, 4, 5}, rank},
          {3, {0, 3, 1, 4, 2, 5}, rank},
          {4, {rank}, rank}};
}

/// Small enough for exact sums in any type; an i64 uses its upper half, and u8 alone has no sign.
template <class T>
std::vector<T> block_of(int rank, int block, int64_t count) {
  std::vector<T> values(count);
  for (int64_t i = 0; i < count; ++i) {
    const int64_t value = (rank * 11 + block * 5 + i * (rank + 3)) % 41 - (sizeof(T) == 1 ? 0 : 20);
    values[i] = static_cast<T>(sizeof(T) == 8 ? value * 0x100000001 : value);
  }
  return values;
}

template <class T>
void append(std::vector<T>& values, const std::vector<T>& more) {
  values.insert(values.end(), more.begin(), more.end());
}

template <class T>
std::vector<T> all_blocks_of(const Group& group, int64_t count) {
  std::vector<T> values;
  for (int block = 0; block < group.size(); ++block) {
    append(values, block_of<T>(group.rank, block, count));
  }
  return values;
}

template <class T>
std::vector<T> everyones_block(const Group& group, int block, int64_t count) {
  std::vector<T> values;
  for (const int member : group.members) append(values, block_of<T>(member, block, count));
  return values;
}

template <class T>
std::vector<T> reduced_block(const Group& group, Reduction reduction, int block, int64_t count) {
  const std::vector<T> terms = everyones_block<T>(group, block, count);
  std::vector<T> total(terms.begin(), terms.begin() + count);
  for (int64_t i = count; i < std::ssize(terms); ++i) {
    T& value = total[i % count];
    if (reduction == Reduction::sum) value += terms[i];
    if (reduction == Reduction::max) value = std::max(value, terms[i]);
    if (reduction == Reduction::min) value = std::min(value, terms[i]);
  }
  return total;
}

template <class T>
struct Case {
  Collectives& collectives;
  Group group;
  Type type;
  int64_t count;
};

/// Runs `check` for every group, type and size.
template <class Check>
void for_each_case(const Launch& launch, Check check) {
  launch(kProgram, [&](int rank, Collectives& collectives) {
    for (const Group& group : groups_of(rank)) {
      for (const int64_t count : {0, 1, 5, 67, 20011}) {
        SCOPED_TRACE(testing::Message() << "group " << group.id << ", count " << count);
        check(Case<float>{collectives, group, Type::f32, count});
        check(Case<int32_t>{collectives, group, Type::i32, count});
        check(Case<int64_t>{collectives, group, Type::i64, count});
        check(Case<uint8_t>{collectives, group, Type::u8, count});
      }
    }
  });
}

TEST_P(Conformance, AllReduce) {
  for_each_case(GetParam(), []<class T>(const Case<T>& c) {
    for (const Reduction reduction : {Reduction::sum, Reduction::max, Reduction::min}) {
      const std::vector<T> expected = reduced_block<T>(c.group, reduction, 0, c.count);
      std::vector<T> in = block_of<T>(c.group.rank, 0, c.count);
      std::vector<T> out(c.count);
      c.collectives.all_reduce(c.group.id, c.type, reduction, in.data(), out.data(), c.count);
      EXPECT_EQ(out, expected);
      c.collectives.all_reduce(c.group.id, c.type, reduction, in.data(), in.data(), c.count);
      EXPECT_EQ(in, expected) << "in place";
    }
  });
}

TEST_P(Conformance, AllGather) {
  for_each_case(GetParam(), []<class T>(const Case<T>& c) {
    const std::vector<T> in = block_of<T>(c.group.rank, 0, c.count);
    std::vector<T> out(c.count * c.group.size());
    c.collectives.all_gather(c.group.id, c.type, in.data(), out.data(), c.count);
    EXPECT_EQ(out, everyones_block<T>(c.group, 0, c.count));
  });
}

TEST_P(Conformance, ReduceScatter) {
  for_each_case(GetParam(), []<class T>(const Case<T>& c) {
    const std::vector<T> in = all_blocks_of<T>(c.group, c.count);
    std::vector<T> out(c.count);
    c.collectives.reduce_scatter(c.group.id, c.type, in.data(), out.data(), c.count);
    EXPECT_EQ(out, reduced_block<T>(c.group, Reduction::sum, c.group.self(), c.count));
  });
}

TEST_P(Conformance, AllToAll) {
  for_each_case(GetParam(), []<class T>(const Case<T>& c) {
    const std::vector<T> in = all_blocks_of<T>(c.group, c.count);
    std::vector<T> out(in.size());
    c.collectives.all_to_all(c.group.id, c.type, in.data(), out.data(), c.count);
    EXPECT_EQ(out, everyones_block<T>(c.group, c.group.self(), c.count));
  });
}

TEST_P(Conformance, Permute) {
  for_each_case(GetParam(), []<class T>(const Case<T>& c) {
    const std::vector<T> in = block_of<T>(c.group.rank, 0, c.count);
    const auto expect_permute = [&](int source, int target) {
      std::vector<T> out(c.count);
      c.collectives.permute(c.group.id, c.type, in.data(), out.data(), c.count, source, target);
      EXPECT_EQ(out, block_of<T>(c.group.members[source], 0, c.count));
    };
    const int size = c.group.size();
    const int self = c.group.self();
    expect_permute((self + size - 1) % size, (self + 1) % size);
    // The middle one of three keeps its own.
    expect_permute(size - 1 - self, size - 1 - self);
  });
}

TEST_P(Conformance, MaxAndMinPropagateNanFromAnyMember) {
  GetParam()(kProgram, [](int rank, Collectives& collectives) {
    for (const Reduction reduction : {Reduction::max, Reduction::min}) {
      std::vector<float> values(70, static_cast<float>(rank));
      for (int i = rank; i < 70; i += 7) values[i] = std::numeric_limits<float>::quiet_NaN();
      collectives.all_reduce(kEveryone, Type::f32, reduction, values.data(), values.data(), 70);
      for (int i = 0; i < 70; ++i) EXPECT_EQ(std::isnan(values[i]), i % 7 != 6) << i;
    }
  });
}

TEST_P(Conformance, RoundedSumsAreTheSameForAllMembersAndEachTime) {
  GetParam()(kProgram, [](int rank, Collectives& collectives) {
    constexpr int kCount = 1000;
    std::vector<float> in(kCount);
    for (int i = 0; i < kCount; ++i) in[i] = std::tan(static_cast<float>(i * 6 + rank));
    std::vector<float> first(kCount);
    collectives.all_reduce(kEveryone, Type::f32, Reduction::sum, in.data(), first.data(), kCount);
    for (int round = 0; round < 50; ++round) {
      std::vector<float> sum(kCount);
      collectives.all_reduce(kEveryone, Type::f32, Reduction::sum, in.data(), sum.data(), kCount);
      std::vector<float> neighbours(kCount);
      collectives.permute(kEveryone, Type::f32, sum.data(), neighbours.data(), kCount,
                          (rank + 5) % 6, (rank + 1) % 6);
      EXPECT_EQ(neighbours, first);
    }
  });
}

}  // namespace
}  // namespace meshc::runtime::test
