// Edmonds and Karp's maximum flow.

#include "passes/recompute/min_cut.h"

#include <algorithm>
#include <cmath>

namespace meshc {
namespace {

constexpr int kNoPath = -1;

}  // namespace

int FlowGraph::addNode() {
  outgoing.emplace_back();
  return static_cast<int>(outgoing.size()) - 1;
}

void FlowGraph::addEdge(int from, int to, double capacity) {
  outgoing[from].push_back(static_cast<int>(edges.size()));
  edges.push_back({to, capacity});
  outgoing[to].push_back(static_cast<int>(edges.size()));
  edges.push_back({from, 0});
}

std::vector<int> FlowGraph::pathsToSink() const {
  std::vector<int> first(outgoing.size(), kNoPath);
  std::vector<int> queue{kSink};
  for (size_t next = 0; next < queue.size(); ++next) {
    for (const int back : outgoing[queue[next]]) {
      const int node = edges[back].to;
      if (node == kSink || first[node] != kNoPath || edges[back ^ 1].room <= 0) continue;
      first[node] = back ^ 1;
      queue.push_back(node);
    }
  }
  return first;
}

std::vector<bool> FlowGraph::cutNearSink() {
  std::vector<int> first = pathsToSink();
  for (; first[kSource] != kNoPath; first = pathsToSink()) {
    double flow = INFINITY;
    for (int node = kSource; node != kSink; node = edges[first[node]].to) {
      flow = std::min(flow, edges[first[node]].room);
    }
    for (int node = kSource; node != kSink; node = edges[first[node]].to) {
      edges[first[node]].room -= flow;
      edges[first[node] ^ 1].room += flow;
    }
  }
  std::vector<bool> nearSink(first.size());
  for (size_t node = 0; node < first.size(); ++node) {
    nearSink[node] = node == kSink || first[node] != kNoPath;
  }
  return nearSink;
}

}  // namespace meshc
