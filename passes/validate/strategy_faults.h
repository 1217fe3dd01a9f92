// What keeps microbatches or a pipeline from working, whatever the model computes.
#pragma once

#include "ir/named/ops.h"
#include "ir/named/padding.h"

namespace meshc {

/// The most stacks times stages times chunks times microbatches in a pipeline's timetable.
inline constexpr int64_t kMaxPipelineWork = int64_t{1} << 20;

struct StrategyFault {
  enum class Kind : uint8_t { Microbatches, Interleave, StageAxis };
  Kind kind;
  mlir::Location location;
  std::string message;
  /// The dimension at fault, if any, and what its size would have to be a multiple of.
  std::optional<Extent> dimension;
  int64_t multiple = 1;
};

std::vector<StrategyFault> findStrategyFaults(named::FunctionOp function, const Layout& layout,
                                              const named::Padding& padding = {});

/// The outermost dimension of examples whose slices the microbatches divide.
std::optional<named::Dimension> microbatchDim(named::FunctionOp function, const Layout& layout,
                                              const named::Padding& padding = {});

}  // namespace meshc
