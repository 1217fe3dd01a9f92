#include "tests/runtime/collectives/conformance.h"

#include <algorithm>
#include <array>
#include <bit>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <thread>
#include <vector>

#include "runtime/base/types.h"

namespace meshc::runtime::test {
namespace {

const Program kProgram{
    .mesh = {{"x", 2}, {"y", 3}, {"z", 1}}, .groups = {{0}, {1}, {0, 1}, {1, 0}, {2}}, .marks = 3};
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

using Values = std::vector<int64_t>;
using Bytes = std::vector<uint8_t>;

/// Of a small whole number.
uint64_t float_bits(int64_t value, int exponent_bits, int fraction_bits) {
  if (value == 0) return 0;
  const uint64_t size = std::abs(value), exponent = std::bit_width(size) - 1;
  const uint64_t bias = (1U << (exponent_bits - 1)) - 1, sign = value < 0 ? 1 : 0;
  const uint64_t fraction = (size << (fraction_bits - exponent)) - (1U << fraction_bits);
  return (((sign << exponent_bits) + exponent + bias) << fraction_bits) + fraction;
}

Bytes encode(Type type, const Values& values) {
  const int64_t size = size_of(type);
  Bytes bytes(values.size() * size);
  uint8_t* next = bytes.data();
  for (const int64_t value : values) {
    uint64_t bits = value;
    if (type == Type::f32) bits = float_bits(value, 8, 23);
    if (type == Type::bf16) bits = float_bits(value, 8, 7);
    if (type == Type::f16) bits = float_bits(value, 5, 10);
    if (type == Type::i64) bits *= 0x100000001;
    std::memcpy(next, &bits, size);
    next += size;
  }
  return bytes;
}

struct Case {
  Collectives& collectives;
  Group group;
  Type type;
  int64_t count;
  /// Sets the tensors of a bucket apart.
  int tensor = 0;

  /// Small enough for exact sums in any type; u8 alone has no sign.
  Values values(int rank, int block) const {
    Values values(count);
    const int64_t least = type == Type::u8 ? 0 : -20;
    for (int64_t i = 0; int64_t& value : values) {
      value = least + (rank * 11 + block * 5 + tensor * 7 + i++ * (rank + 3)) % 41;
    }
    return values;
  }
  Bytes block(int rank, int block = 0) const { return encode(type, values(rank, block)); }

  Bytes own_blocks() const {
    Bytes all;
    for (int i = 0; i < group.size(); ++i) append(all, block(group.rank, i));
    return all;
  }
  Bytes everyones(int index) const {
    Bytes all;
    for (const int member : group.members) append(all, block(member, index));
    return all;
  }
  Bytes reduced(Reduction reduction, int block) const {
    Values total = values(group.members[0], block);
    for (const int member : std::span(group.members).subspan(1)) {
      for (int64_t* value = total.data(); const int64_t term : values(member, block)) {
        if (reduction == Reduction::sum) *value += term;
        if (reduction == Reduction::max) *value = std::max(*value, term);
        if (reduction == Reduction::min) *value = std::min(*value, term);
        ++value;
      }
    }
    return encode(type, total);
  }
  Bytes room(int blocks = 1) const { return Bytes(blocks * count * size_of(type), 0xee); }

  static void append(Bytes& bytes, const Bytes& more) {
    bytes.insert(bytes.end(), more.begin(), more.end());
  }
};

/// Runs `check` for every group, type and size.
void for_each_case(const Launch& launch, void (*check)(const Case&)) {
  using enum Type;
  launch(kProgram, [&](int rank, Collectives& collectives) {
    for (const Group& group : groups_of(rank)) {
      for (const Type type : {f32, bf16, f16, i32, i64, u8}) {
        for (const int64_t count : {0, 1, 5, 67, 20011}) {
          if (count > 100 && type != f32 && group.id != kEveryone) continue;
          SCOPED_TRACE(testing::Message() << "group " << group.id << ", type "
                                          << static_cast<int>(type) << ", count " << count);
          check({collectives, group, type, count});
        }
      }
    }
  });
}

TEST_P(Conformance, AllReduce) {
  for_each_case(GetParam(), [](const Case& c) {
    for (const Reduction reduction : {Reduction::sum, Reduction::max, Reduction::min}) {
      if (size_of(c.type) == 2 && reduction != Reduction::sum) continue;
      const Bytes in = c.block(c.group.rank), expected = c.reduced(reduction, 0);
      Bytes out = c.room(), both = in;
      c.collectives.all_reduce(c.group.id, c.type, reduction, in.data(), out.data(), c.count);
      c.collectives.all_reduce(c.group.id, c.type, reduction, both.data(), both.data(), c.count);
      c.collectives.wait();
      EXPECT_EQ(out, expected);
      EXPECT_EQ(both, expected) << "in place";
    }
  });
}

TEST_P(Conformance, AllGather) {
  for_each_case(GetParam(), [](const Case& c) {
    const Bytes in = c.block(c.group.rank);
    Bytes out = c.room(c.group.size());
    c.collectives.all_gather(c.group.id, c.type, in.data(), out.data(), c.count);
    c.collectives.wait();
    EXPECT_EQ(out, c.everyones(0));
  });
}

TEST_P(Conformance, ReduceScatter) {
  for_each_case(GetParam(), [](const Case& c) {
    const Bytes in = c.own_blocks();
    const Bytes expected = c.reduced(Reduction::sum, c.group.self());
    Bytes out = c.room(), both = in;
    uint8_t* own = both.data() + (c.group.self() * out.size());
    c.collectives.reduce_scatter(c.group.id, c.type, in.data(), out.data(), c.count);
    c.collectives.reduce_scatter(c.group.id, c.type, both.data(), own, c.count);
    c.collectives.wait();
    EXPECT_EQ(out, expected);
    EXPECT_EQ(Bytes(own, own + out.size()), expected) << "in place";
  });
}

TEST_P(Conformance, AllToAll) {
  for_each_case(GetParam(), [](const Case& c) {
    const Bytes in = c.own_blocks();
    Bytes out = c.room(c.group.size());
    c.collectives.all_to_all(c.group.id, c.type, in.data(), out.data(), c.count);
    c.collectives.wait();
    EXPECT_EQ(out, c.everyones(c.group.self()));
  });
}

TEST_P(Conformance, Permute) {
  for_each_case(GetParam(), [](const Case& c) {
    const Bytes in = c.block(c.group.rank);
    const auto expect_permute = [&](int source, int target) {
      Bytes out = c.room();
      c.collectives.permute(c.group.id, c.type, in.data(), out.data(), c.count, source, target);
      c.collectives.wait();
      EXPECT_EQ(out, c.block(c.group.members[source]));
    };
    const int size = c.group.size();
    const int self = c.group.self();
    expect_permute((self + size - 1) % size, (self + 1) % size);
    // The middle one of three keeps its own.
    expect_permute(size - 1 - self, size - 1 - self);
  });
}

TEST_P(Conformance, SendAndRecv) {
  for_each_case(GetParam(), [](const Case& c) {
    const int last = c.group.size() - 1, self = c.group.self();
    if (last == 0 || (self != 0 && self != last)) return;
    const int peer = last - self;
    const Bytes first = c.block(c.group.rank, 0), second = c.block(c.group.rank, 1);
    Bytes early = c.room(), late = c.room();
    for (const int sender : {0, last}) {
      if (self == sender) {
        c.collectives.send(c.group.id, c.type, first.data(), c.count, peer);
        c.collectives.send(c.group.id, c.type, second.data(), c.count, peer);
      } else {
        c.collectives.recv(c.group.id, c.type, early.data(), c.count, peer);
        c.collectives.recv(c.group.id, c.type, late.data(), c.count, peer);
      }
    }
    c.collectives.wait();
    EXPECT_EQ(early, c.block(c.group.members[peer], 0));
    EXPECT_EQ(late, c.block(c.group.members[peer], 1));
  });
}

// The stages lie along y. Stage s sums over x s times, so no two stages make the same calls.
TEST_P(Conformance, StagesOfAPipelineMakeDifferentCalls) {
  GetParam()(kProgram, [](int rank, Collectives& collectives) {
    const int stage = rank % 3;
    std::array<int32_t, 4> values{1, 2, 3, 4};
    for (int32_t& value : values) {
      if (stage > 0) collectives.recv(1, Type::i32, &value, 1, stage - 1);
      collectives.mark(1, 0);
      collectives.wait_for(0);
      for (int i = 0; i < stage; ++i) {
        collectives.all_reduce(0, Type::i32, Reduction::sum, &value, &value, 1);
      }
      collectives.mark(0, 0);
      collectives.wait_for(0);
      if (stage < 2) collectives.send(1, Type::i32, &value, 1, stage + 1);
    }
    collectives.wait();
    const int32_t factor = std::array{1, 2, 8}[stage];
    EXPECT_EQ(values, (std::array{factor, 2 * factor, 3 * factor, 4 * factor}));
  });
}

TEST_P(Conformance, RecvTakesFromItsSourceThoughAnotherSendsFirst) {
  GetParam()(kProgram, [](int rank, Collectives& collectives) {
    std::array<int32_t, 6> ranks{};
    if (rank == 0) {
      for (int source = 5; source > 0; --source) {
        collectives.recv(kEveryone, Type::i32, &ranks[source], 1, source);
      }
    } else {
      std::this_thread::sleep_for(std::chrono::milliseconds(rank));
      collectives.send(kEveryone, Type::i32, &rank, 1, 0);
    }
    collectives.wait();
    if (rank > 0) return;
    EXPECT_EQ(ranks, (std::array{0, 1, 2, 3, 4, 5}));
  });
}

TEST_P(Conformance, SumBucket) {
  for_each_case(GetParam(), [](const Case& c) {
    std::vector<Case> tensors;
    std::vector<Bytes> data;
    std::vector<Summand> bucket;
    for (const int64_t count : std::array<int64_t, 4>{3, c.count, 0, 18}) {
      const int block = static_cast<int>(tensors.size());
      tensors.push_back({c.collectives, c.group, c.type, count});
      data.push_back(tensors.back().block(c.group.rank, block));
      bucket.push_back({data.back().data(), count});
    }
    c.collectives.sum_bucket(c.group.id, c.type, bucket);
    std::ranges::fill(bucket, Summand{});
    c.collectives.wait();
    for (int i = 0; i < std::ssize(data); ++i) {
      EXPECT_EQ(data[i], tensors[i].reduced(Reduction::sum, i)) << "tensor " << i;
    }
  });
}

/// The tensors of a bucket: small ones around one of the case's size, and one that is empty.
std::vector<Case> bucket_around(const Case& c) {
  std::vector<Case> tensors;
  for (const int64_t count : std::array<int64_t, 5>{3, c.count, 0, 18, 7}) {
    tensors.push_back({c.collectives, c.group, c.type, count, static_cast<int>(tensors.size())});
  }
  return tensors;
}

TEST_P(Conformance, GatherBucket) {
  for_each_case(GetParam(), [](const Case& c) {
    const std::vector<Case> tensors = bucket_around(c);
    std::vector<Bytes> in, out;
    std::vector<Transfer> bucket;
    bucket.reserve(tensors.size());
    for (const Case& tensor : tensors) {
      bucket.push_back({in.emplace_back(tensor.block(c.group.rank)).data(),
                        out.emplace_back(tensor.room(c.group.size())).data(), tensor.count});
    }
    c.collectives.gather_bucket(c.group.id, c.type, {});
    c.collectives.gather_bucket(c.group.id, c.type, bucket);
    std::ranges::fill(bucket, Transfer{});
    c.collectives.wait();
    for (size_t i = 0; i < out.size(); ++i)
      EXPECT_EQ(out[i], tensors[i].everyones(0)) << "tensor " << i;
  });
}

TEST_P(Conformance, ScatterBucket) {
  for_each_case(GetParam(), [](const Case& c) {
    const std::vector<Case> tensors = bucket_around(c);
    for (const size_t in_place : {0, 1}) {
      std::vector<Bytes> in, apart;
      std::vector<Transfer> bucket;
      for (const Case& tensor : tensors) {
        uint8_t* blocks = in.emplace_back(tensor.own_blocks()).data();
        uint8_t* out = apart.emplace_back(tensor.room()).data();
        if (bucket.size() % 2 == in_place) out = blocks + (c.group.self() * apart.back().size());
        bucket.push_back({blocks, out, tensor.count});
      }
      c.collectives.scatter_bucket(c.group.id, c.type, bucket);
      const std::vector<Transfer> given = bucket;
      std::ranges::fill(bucket, Transfer{});
      c.collectives.wait();
      for (size_t i = 0; i < given.size(); ++i) {
        const auto* out = static_cast<const uint8_t*>(given[i].out);
        EXPECT_EQ(Bytes(out, out + apart[i].size()),
                  tensors[i].reduced(Reduction::sum, c.group.self()))
            << "tensor " << i << (i % 2 == in_place ? ", in place" : "");
      }
    }
  });
}

TEST_P(Conformance, AGroupsExchangesRunInOrderUntilOneWait) {
  GetParam()(kProgram, [](int rank, Collectives& collectives) {
    for (const int pause : {0, 1, 5}) {
      int32_t total = 1 << (rank % 3);
      std::array<int32_t, 3> gathered{};
      collectives.all_reduce(1, Type::i32, Reduction::sum, &total, &total, 1);
      // Ranks differ in how much has run by the time they wait.
      std::this_thread::sleep_for(std::chrono::milliseconds(rank % 2 * pause));
      collectives.all_gather(1, Type::i32, &total, gathered.data(), 1);
      collectives.all_reduce(1, Type::i32, Reduction::sum, &total, &total, 1);
      collectives.wait();
      collectives.wait();
      EXPECT_EQ(gathered, (std::array{7, 7, 7}));
      EXPECT_EQ(total, 21);
    }
  });
}

TEST_P(Conformance, AWaitForAMarkCompletesItsExchanges) {
  GetParam()(kProgram, [](int rank, Collectives& collectives) {
    for (const int pause : {0, 1, 5}) {
      std::array<int32_t, 4> ones{1, 1, 1, 1};
      const auto sum = [&](int group, int index) {
        collectives.all_reduce(group, Type::i32, Reduction::sum, &ones[index], &ones[index], 1);
      };
      // Empty slots, and a group without exchanges.
      collectives.wait_for(2);
      collectives.mark(0, 1);
      collectives.wait_for(1);
      std::this_thread::sleep_for(std::chrono::milliseconds(rank % 2 * pause));
      sum(0, 0);
      collectives.mark(0, 0);
      sum(1, 1);
      collectives.mark(1, 1);
      sum(1, 2);
      collectives.mark(1, 1);
      sum(kEveryone, 3);
      collectives.mark(kEveryone, 2);
      collectives.wait_for(0);
      EXPECT_EQ(ones[0], 2);
      collectives.wait_for(1);
      EXPECT_EQ(ones[1], 3);
      EXPECT_EQ(ones[2], 3);
      collectives.wait_for(1);
      collectives.wait();
      EXPECT_EQ(ones[3], 6);
    }
  });
}

TEST_P(Conformance, MaxAndMinPropagateNanFromAnyMember) {
  GetParam()(kProgram, [](int rank, Collectives& collectives) {
    for (const Reduction reduction : {Reduction::max, Reduction::min}) {
      std::vector<float> values(70, static_cast<float>(rank));
      for (int i = rank; i < 70; i += 7) values[i] = std::numeric_limits<float>::quiet_NaN();
      collectives.all_reduce(kEveryone, Type::f32, reduction, values.data(), values.data(), 70);
      collectives.wait();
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
    collectives.wait();
    for (int round = 0; round < 50; ++round) {
      std::vector<float> sum(kCount);
      collectives.all_reduce(kEveryone, Type::f32, Reduction::sum, in.data(), sum.data(), kCount);
      std::vector<float> neighbours(kCount);
      collectives.permute(kEveryone, Type::f32, sum.data(), neighbours.data(), kCount,
                          (rank + 5) % 6, (rank + 1) % 6);
      collectives.wait();
      EXPECT_EQ(neighbours, first);
    }
  });
}

}  // namespace
}  // namespace meshc::runtime::test
