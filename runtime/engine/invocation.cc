#include "runtime/engine/invocation.h"

#include <algorithm>

#include "runtime/base/mesh.h"

namespace meshc::runtime {

Invocation::Invocation(const Program& program, int function, int rank, Device& device)
    : program_(program),
      function_(function),
      rank_(rank),
      device_(device),
      coordinates_(coordinates(program.mesh, rank)),
      slices_(program.functions[function].inputs.size()),
      copier_(device) {
  for (int input = 0; input < std::ssize(slices_); ++input) {
    const Input& own = program.functions[function].inputs[input];
    const Slice slice(own.shape, own.example_rank, program.mesh, rank);
    slices_[input].resize(slice.elements());
    slice.for_each_run(0, slice.elements(), [&](const Run& run) {
      pieces_.push_back({input, run, &slices_[input][run.local]});
    });
  }
  std::ranges::stable_sort(pieces_, {}, [](const Piece& piece) { return piece.run.item; });
}

void Invocation::write_inputs() {
  for (size_t input = 0; input < slices_.size(); ++input) {
    device_.write(program_.functions[function_].inputs[input].offset, slices_[input].data(),
                  std::ssize(slices_[input]) * int64_t{sizeof(int32_t)});
  }
}

void Invocation::start(StepScalars scalars, Collectives& collectives) {
  std::ranges::copy(coordinates_, scalars.coordinate);
  device_.write(0, &scalars, sizeof scalars);
  device_.call(function_, collectives);
}

void Invocation::wait() {
  char any = 0;
  device_.read(0, &any, sizeof any);
}

float Invocation::read_scalar(const Output& output) {
  float value = 0;
  device_.read(output.offset, &value, sizeof value);
  return value;
}

Slice Invocation::slice_of(const Output& prediction) const {
  return {prediction.shape, example_rank(program_.functions[function_]), program_.mesh, rank_};
}

void Invocation::read_prediction(const Output& output, const SliceCopier::Visit& take) {
  if (slice_of(output).replica() == 0) read_slice(output, take);
}

void Invocation::read_slice(const Output& output, const SliceCopier::Visit& take) {
  const Slice slice = slice_of(output);
  copier_.download(output.offset, slice, {0, slice.elements()}, take);
}

}  // namespace meshc::runtime
