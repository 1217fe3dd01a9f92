// Dinic's maximum flow.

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

std::vector<int> FlowGraph::distancesToSink() const {
  std::vector<int> distances(outgoing.size(), kNoPath);
  distances[kSink] = 0;
  std::vector<int> queue{kSink};
  for (size_t next = 0; next < queue.size(); ++next) {
    for (const int back : outgoing[queue[next]]) {
      const int node = edges[back].to;
      if (distances[node] != kNoPath || edges[back ^ 1].room <= 0) continue;
      distances[node] = distances[queue[next]] + 1;
      queue.push_back(node);
    }
  }
  return distances;
}

void FlowGraph::fillShortestPaths(const std::vector<int>& distances) {
  std::vector<size_t> tried(outgoing.size());
  std::vector<int> path;
  while (tried[kSource] < outgoing[kSource].size()) {
    const int node = path.empty() ? kSource : edges[path.back()].to;
    if (node == kSink) {
      double flow = INFINITY;
      for (const int edge : path) flow = std::min(flow, edges[edge].room);
      for (const int edge : path) {
        edges[edge].room -= flow;
        edges[edge ^ 1].room += flow;
      }
      path.clear();
    } else if (tried[node] == outgoing[node].size()) {
      ++tried[edges[path.back() ^ 1].to];
      path.pop_back();
    } else if (const int edge = outgoing[node][tried[node]];
               edges[edge].room > 0 && distances[edges[edge].to] == distances[node] - 1) {
      path.push_back(edge);
    } else {
      ++tried[node];
    }
  }
}

std::vector<bool> FlowGraph::cutNearSink() {
  std::vector<int> distances = distancesToSink();
  for (; distances[kSource] != kNoPath; distances = distancesToSink()) fillShortestPaths(distances);
  std::vector<bool> nearSink(distances.size());
  for (size_t node = 0; node < distances.size(); ++node)
    nearSink[node] = distances[node] != kNoPath;
  return nearSink;
}

}  // namespace meshc
