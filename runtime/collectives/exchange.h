// One call of `Collectives` as a value, for code that queues, counts or times all kinds alike.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "runtime/base/collectives.h"
#include "runtime/base/mesh.h"
#include "runtime/base/program.h"

namespace meshc::runtime {

struct Exchange {
  enum class Kind : uint8_t {
    all_reduce,
    all_gather,
    reduce_scatter,
    all_to_all,
    permute,
    send,
    recv
  };
  Kind kind;
  int group;
  Type type;
  const void* in = nullptr;
  void* out = nullptr;
  int64_t count = 0;
  Reduction reduction = Reduction::sum;
  int source = 0, target = 0;
  /// A bucket has one of these in the place of `in`, `out` and `count`. They belong to the caller.
  std::span<const Summand> summands;
  std::span<const Transfer> transfers;

  /// Shows `visit` each tensor of a bucket, or the call's only one, as a `Transfer`.
  template <class Visit>
  void for_each_tensor(Visit visit) const {
    if (summands.empty() && transfers.empty()) visit(Transfer{in, out, count});
    for (const Summand& summand : summands)
      visit(Transfer{summand.data, summand.data, summand.count});
    for (const Transfer& transfer : transfers) visit(transfer);
  }

  /// Whether `in`, or `out`, holds `count` elements for each member.
  bool reads_blocks() const { return kind == Kind::reduce_scatter || kind == Kind::all_to_all; }
  bool writes_blocks() const { return kind == Kind::all_gather || kind == Kind::all_to_all; }

  /// Makes the call.
  void start_on(Collectives& collectives) const;
};

/// Such as "all_reduce".
const char* kind_name(Exchange::Kind kind);

/// What a device says that it waits in, such as "all_reduce over batch".
class ExchangeNames {
 public:
  ExchangeNames(const Mesh& mesh, const Axes& group);

  const std::string& operator[](Exchange::Kind kind) const {
    return names_[static_cast<size_t>(kind)];
  }

 private:
  std::array<std::string, static_cast<size_t>(Exchange::Kind::recv) + 1> names_;
};

/// Collectives that take each call as an `Exchange`. An empty bucket is no call.
class UniformCollectives : public Collectives {
 public:
  void all_reduce(int group, Type type, Reduction reduction, const void* in, void* out,
                  int64_t count) final;
  void all_gather(int group, Type type, const void* in, void* out, int64_t count) final;
  void reduce_scatter(int group, Type type, const void* in, void* out, int64_t count) final;
  void all_to_all(int group, Type type, const void* in, void* out, int64_t count) final;
  void permute(int group, Type type, const void* in, void* out, int64_t count, int source,
               int target) final;
  void send(int group, Type type, const void* in, int64_t count, int target) final;
  void recv(int group, Type type, void* out, int64_t count, int source) final;
  void sum_bucket(int group, Type type, std::span<const Summand> bucket) final;
  void gather_bucket(int group, Type type, std::span<const Transfer> bucket) final;
  void scatter_bucket(int group, Type type, std::span<const Transfer> bucket) final;

 private:
  virtual void start(const Exchange& exchange) = 0;
};

}  // namespace meshc::runtime
