// The candidates that the options leave open, and the small changes that lead between them.
#pragma once

#include "llvm/ADT/StringExtras.h"
#include "tools/check/validation.h"
#include "tools/estimate/hardware.h"
#include "tools/plan/profile.h"

namespace meshc {

struct Candidate {
  /// A mesh dimension, and what it splits.
  struct Axis {
    int64_t size;
    Names dims;
    std::string name;
  };

  std::vector<Axis> axes;
  int64_t microbatches = 1, interleave = 1, zero = 0;
  std::string recompute = "none";

  /// These follow from the rest.
  Layout layout;
  std::vector<std::string> padded;
  int64_t stages = 1;
  /// The most that padding multiplies a size by.
  double waste = 1;

  /// The options that ask for it. They tell candidates apart.
  Arguments arguments() const;
};

struct Move {
  /// The same for the same change to any candidate.
  std::string name;
  /// What it is hoped to multiply the time by, until it has been tried.
  double hope;
  Candidate result;
};

class Space {
 public:
  /// `model` need not be valid, but must have its program. Throws Failure.
  Space(const Validation& model, const Options& options, const Hardware& hardware);

  /// Where to start, for `memory` bytes on a device.
  std::vector<Candidate> seeds(double memory) const;
  std::vector<Move> moves(const Candidate& from) const;
  /// Completes `candidate`, and puts the user's options into it. False if it cannot be valid.
  bool settle(Candidate& candidate) const;

  /// The fewest bytes that parameters, gradients and optimizer state can take on a device.
  double stateBytes(const Candidate& candidate) const;
  bool isFree(const char* option) const { return !options.given.contains(option); }

  const Profile profile;
  int64_t devices;

 private:
  using Axes = std::vector<Candidate::Axis>;

  /// Whether `--model-parallelism` says how many devices split the examples, and how many do not.
  bool hasStandardMesh() const { return options.devices && !isFree("--model-parallelism"); }

  std::vector<Axes> seedMeshes() const;
  std::vector<Axes> contextMeshes(const Names& examples) const;
  Axes fill(std::vector<Names> jobs) const;
  void addMeshMoves(const Candidate& from, std::vector<Move>& moves) const;
  void addRuleMoves(const Candidate& from, std::vector<Move>& moves) const;
  void addStrategyMoves(const Candidate& from, std::vector<Move>& moves) const;
  void addMove(const Candidate& from, Axes axes, std::string name, double hope,
               std::vector<Move>& moves) const;

  void nameAxes(Axes& axes) const;
  bool placeDimensions(Candidate& candidate) const;
  Axes axesOf(const Extents& mesh, const Rules& rules) const;
  std::vector<Names> familiesAndStages() const;
  int64_t mostWays(const Names& dims, int64_t among) const;
  int64_t localRows(const Candidate& candidate) const;
  std::vector<int64_t> microbatchCounts(const Candidate& candidate) const;
  std::vector<int64_t> interleavings(const Candidate& candidate) const;

  Options options;
  Layout modelLayout;
  std::optional<Extents> fixedMesh;
  std::optional<Rules> fixedRules;
  int64_t nodeDevices;
};

}  // namespace meshc
