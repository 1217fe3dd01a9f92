#include "runtime/engine/weights/verify.h"

#include <algorithm>
#include <future>
#include <vector>

#include "runtime/base/checksums.h"
#include "runtime/base/messages.h"
#include "runtime/base/safetensors/reader.h"
#include "runtime/base/tensors/range.h"
#include "runtime/base/together.h"

namespace meshc::runtime {
namespace {

constexpr int64_t kChunkElements = 1 << 20;

/// `range` counts elements through all the tensors.
uint64_t sum_range(const std::vector<const StoredTensor*>& tensors, Range range, World& world) {
  uint64_t sum = 0;
  for (const StoredTensor* tensor : tensors) {
    const int64_t elements = tensor->elements(), end = std::min(range.end, elements);
    for (int64_t first = std::max<int64_t>(range.begin, 0); first < end; first += kChunkElements) {
      sum += checksum_of_elements(tensor->name, first, std::min(kChunkElements, end - first),
                                  tensor->data + first * sizeof(float));
      world.report_progress();
    }
    range = {range.begin - elements, range.end - elements};
  }
  return sum;
}

}  // namespace

uint64_t checksum_of_own_part(World& world, const std::string& path, int threads) {
  const SafetensorsReader file(path);
  std::vector<const StoredTensor*> tensors;
  int64_t elements = 0;
  for (const std::string& name : file.names()) {
    const StoredTensor* tensor = tensors.emplace_back(file.find(name));
    if (tensor->dtype_name != "F32") fail("{}: tensor '{}' is not F32", path, name);
    elements += tensor->elements();
  }
  const Range own = Range{0, elements}.part(world.process(), world.processes());
  const int64_t parts = std::clamp<int64_t>(own.size() / kChunkElements, 1, threads);
  std::vector<std::future<uint64_t>> sums(parts);
  for (int64_t i = 0; i < parts; ++i) {
    sums[i] = std::async(std::launch::async,
                         [&, i] { return sum_range(tensors, own.part(i, parts), world); });
  }
  uint64_t sum = 0;
  for (std::future<uint64_t>& part : sums) sum += part.get();
  return sum;
}

void verify_variables(World& world, const std::string& path, uint64_t expected, int threads) {
  const uint64_t sum = sum_of_each(world, "verifying a file",
                                   [&] { return checksum_of_own_part(world, path, threads); });
  if (sum != expected) fail("{} does not match its checksum", path);
}

}  // namespace meshc::runtime
