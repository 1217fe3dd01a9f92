#include "runtime/collectives/exchange.h"

namespace meshc::runtime {
namespace {

using Kind = Exchange::Kind;

/// In the order of `Kind`.
constexpr std::array kKindNames{
    "all_reduce", "all_gather", "reduce_scatter", "all_to_all", "permute", "send", "recv"};

}  // namespace

void Exchange::start_on(Collectives& collectives) const {
  switch (kind) {
    case Kind::all_reduce:
      if (!summands.empty()) return collectives.sum_bucket(group, type, summands);
      return collectives.all_reduce(group, type, reduction, in, out, count);
    case Kind::all_gather:
      if (!transfers.empty()) return collectives.gather_bucket(group, type, transfers);
      return collectives.all_gather(group, type, in, out, count);
    case Kind::reduce_scatter:
      if (!transfers.empty()) return collectives.scatter_bucket(group, type, transfers);
      return collectives.reduce_scatter(group, type, in, out, count);
    case Kind::all_to_all:
      return collectives.all_to_all(group, type, in, out, count);
    case Kind::permute:
      return collectives.permute(group, type, in, out, count, source, target);
    case Kind::send:
      return collectives.send(group, type, in, count, target);
    case Kind::recv:
      return collectives.recv(group, type, out, count, source);
  }
}

const char* kind_name(Kind kind) { return kKindNames[static_cast<size_t>(kind)]; }

ExchangeNames::ExchangeNames(const Mesh& mesh, const Axes& group) {
  std::string over;
  for (const int axis : group) over.append(over.empty() ? " over " : "+").append(mesh[axis].name);
  for (size_t kind = 0; kind < names_.size(); ++kind) names_[kind] = kKindNames[kind] + over;
}

void UniformCollectives::all_reduce(int group, Type type, Reduction reduction, const void* in,
                                    void* out, int64_t count) {
  start({Kind::all_reduce, group, type, in, out, count, reduction});
}

void UniformCollectives::all_gather(int group, Type type, const void* in, void* out,
                                    int64_t count) {
  start({Kind::all_gather, group, type, in, out, count});
}

void UniformCollectives::reduce_scatter(int group, Type type, const void* in, void* out,
                                        int64_t count) {
  start({Kind::reduce_scatter, group, type, in, out, count});
}

void UniformCollectives::all_to_all(int group, Type type, const void* in, void* out,
                                    int64_t count) {
  start({Kind::all_to_all, group, type, in, out, count});
}

void UniformCollectives::permute(int group, Type type, const void* in, void* out, int64_t count,
                                 int source, int target) {
  start({Kind::permute, group, type, in, out, count, Reduction::sum, source, target});
}

void UniformCollectives::send(int group, Type type, const void* in, int64_t count, int target) {
  start({Kind::send, group, type, in, nullptr, count, Reduction::sum, 0, target});
}

void UniformCollectives::recv(int group, Type type, void* out, int64_t count, int source) {
  start({Kind::recv, group, type, nullptr, out, count, Reduction::sum, source});
}

void UniformCollectives::sum_bucket(int group, Type type, std::span<const Summand> bucket) {
  if (bucket.empty()) return;
  start({.kind = Kind::all_reduce, .group = group, .type = type, .summands = bucket});
}

void UniformCollectives::gather_bucket(int group, Type type, std::span<const Transfer> bucket) {
  if (bucket.empty()) return;
  start({.kind = Kind::all_gather, .group = group, .type = type, .transfers = bucket});
}

void UniformCollectives::scatter_bucket(int group, Type type, std::span<const Transfer> bucket) {
  if (bucket.empty()) return;
  start({.kind = Kind::reduce_scatter, .group = group, .type = type, .transfers = bucket});
}

}  // namespace meshc::runtime
