// A program written by hand for the CPU target: y[r][c] = x[r][c] w[c], on batches of 4 rows of 3.
#pragma once

#include "runtime/engine/cpu/target.h"

namespace meshc::runtime::test {

namespace scaling {

inline constexpr int64_t kRows = 4, kColumns = 3;
inline constexpr int64_t kW = 256, kGradient = 512, kX = 768, kY = 1024, kLoss = 1280;

/// A device that holds fewer rows computes the others from the arena's zeros.
inline void forward(cpu::Worker& device, Collectives& /*collectives*/) {
  for (int64_t i = 0; i < kRows * kColumns; ++i) {
    device.at<float>(kY)[i] = device.at<float>(kX)[i] * device.at<float>(kW)[i % kColumns];
  }
}

/// Adds the step's number to each weight.
inline void step(cpu::Worker& device, Collectives& /*collectives*/) {
  for (int64_t i = 0; i < kColumns; ++i) device.at<float>(kW)[i] += device.scalars()->step;
}

}  // namespace scaling

/// The mesh's first dimension splits the rows, and its second nothing. Weights start at 2.
/// `Machine({step, forward})` runs it if it trains, and else `Machine({forward})`.
inline Program scaling_program(int64_t ways, int64_t replicas, bool trains) {
  using namespace scaling;
  const Dimension columns{"columns", kColumns, kColumns};
  const Shape rows{{"batch", kRows, (kRows + ways - 1) / ways, {0}}, columns};
  const Input x{.name = "x", .type = Type::f32, .shape = rows, .example_rank = 1, .offset = kX};
  const Output y{.kind = Output::Kind::prediction,
                 .name = "y",
                 .type = Type::f32,
                 .shape = rows,
                 .offset = kY,
                 .inputs = {"x"}};
  Program program{.model = "scaling",
                  .mesh = {{"batch", ways}, {"other", replicas}},
                  .arena_bytes = 2048,
                  .variables = {{.name = "w",
                                 .kind = trains ? Variable::Kind::trained : Variable::Kind::frozen,
                                 .shape = {columns},
                                 .stored_shape = {kColumns},
                                 .initializer = {Initializer::Kind::constant, 2},
                                 .offset = kW,
                                 .gradient_offset = trains ? kGradient : 0}},
                  .functions = {{.name = kPredictFunction, .inputs = {x}, .outputs = {y}}}};
  if (!trains) return program;
  program.optimizer = "counting";
  program.functions = {
      {.name = kStepFunction,
       .inputs = {x},
       .outputs = {{.kind = Output::Kind::loss, .offset = kLoss},
                   {.kind = Output::Kind::grad_norm, .offset = kLoss}}},
      {.name = kEvaluateFunction,
       .inputs = {x},
       .outputs = {{.kind = Output::Kind::metric, .name = "loss", .offset = kLoss}, y}}};
  return program;
}

}  // namespace meshc::runtime::test
