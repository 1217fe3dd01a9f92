#pragma once

#include <vector>

namespace meshc {

/// A flow network. Every path from source to sink must have an edge of finite capacity.
class FlowGraph {
 public:
  static constexpr int kSource = 0, kSink = 1;

  int addNode();
  void addEdge(int from, int to, double capacity);
  /// Which nodes lie on the sink's side of the minimum cut that is nearest to the sink.
  std::vector<bool> cutNearSink();

 private:
  /// Edge `i ^ 1` is the reverse of edge `i`.
  struct Edge {
    int to;
    double room;
  };

  /// Along the edges that still have room.
  std::vector<int> distancesToSink() const;
  void fillShortestPaths(const std::vector<int>& distances);

  std::vector<Edge> edges;
  std::vector<std::vector<int>> outgoing{2};
};

}  // namespace meshc
