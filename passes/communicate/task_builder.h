#pragma once

#include "ir/named/ops.h"
#include "ir/spmd/pipeline.h"
#include "mlir/IR/IRMapping.h"

namespace meshc {

/// Collects the parts of one task, which is created once its body is complete.
class TaskBuilder {
 public:
  explicit TaskBuilder(mlir::Location location);

  /// What the task has last written to that part of `tensor`, or else what it finds there.
  mlir::Value partOf(mlir::Value tensor, spmd::Index index);
  void write(mlir::Value tensor, spmd::Index index, mlir::Value value);
  spmd::TaskOp create(mlir::OpBuilder& outside, int32_t segment, bool reverse);

  named::Builder b;
  /// From the program's values to the task's.
  mlir::IRMapping own;

 private:
  struct Part {
    spmd::Index index;
    mlir::Value old, written;
  };
  std::unique_ptr<mlir::Block> body = std::make_unique<mlir::Block>();
  llvm::MapVector<mlir::Value, Part> parts;
};

/// The slots in which one value travels between stages. Devices that hold it alike each send a
/// share, and gather it again, as their own links are the faster.
class TransferBuffer {
 public:
  TransferBuffer(mlir::Block& pipeline, mlir::Value value, int64_t slots, const Axes& alike,
                 const Layout& layout);

  mlir::Value read(TaskBuilder& task) const;
  void write(TaskBuilder& task, spmd::Index index, mlir::Value value) const;

 private:
  named::NamedType whole, flat, share;
  Axes sharers;
  mlir::Value tensor;
};

/// Adds to `pipeline` a tensor that holds `slots` values of `type`.
mlir::Value addSlots(mlir::Block& pipeline, named::NamedType type, int64_t slots,
                     mlir::Location location);

}  // namespace meshc
