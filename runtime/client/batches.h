// Feeds a function from a data set. All processes make every call.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "runtime/data/dataset.h"
#include "runtime/engine/engine.h"

namespace meshc::runtime {

/// Binds this device's slices of a batch, counted from 1, and reads no more of the data than those.
/// Allocates nothing unless the data must be decoded.
void feed(Invocation& call, const Dataset& data, int64_t batch);

/// Throws unless `function` takes a batch of rows.
void require_rows(const Program& program, const Function& function);
/// Throws if the last batch would need padding rows that the model cannot keep out.
void check_padding_rows(const Function& function, const Dataset& data);

/// Opens and checks the rows that `function` evaluates or predicts.
std::unique_ptr<Dataset> open_rows(const Function& function, const DataOptions& options, Pass pass,
                                   World& world);
/// Throws unless all processes have opened the same for `flag`.
void confirm_same_rows(const char* flag, const Dataset& data, World& world);

/// Its examples are the rows from `first` on. Padding rows complete the last one.
struct Batch {
  int64_t first, examples;
};

/// Calls `function` on each batch in turn, and after each `collect`, on the thread of every device.
void run_batches(Engine& engine, const Function& function, const Dataset& data,
                 const std::function<void(const Batch&, Invocation&)>& collect);

}  // namespace meshc::runtime
