// The folders of --init and --adapter, matched against the program's parameters.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <string>
#include <vector>

#include "runtime/base/program.h"
#include "runtime/base/safetensors/reader.h"
#include "runtime/engine/weights/adapter.h"

namespace meshc::runtime {

class GivenWeights {
 public:
  /// Checks the config and every name, type and shape, and says which tensors go unused.
  /// A program without adapters gets those of `adapter`, if that names a folder, merged in.
  GivenWeights(const Program& program, const std::string& folder, bool may_lack_tensors,
               const std::string& adapter = "");

  /// The tensor for a stored name of the program, in any spelling or under a tied name, or null.
  const StoredTensor* find(const std::string& name) const;

  /// Throws on a value that is not finite.
  void read(const StoredTensor& tensor, int64_t first, int64_t count, float* out) const;

 private:
  void take_adapter(const Program& program, const std::string& folder);
  void drop_other_heads(const Program& program);
  void check_tensors(const Program& program, bool may_lack_tensors) const;
  void check_tied_names() const;
  bool same_values(const StoredTensor& a, const StoredTensor& b) const;
  const StoredTensor* find_spelled(const std::string& name) const;

  std::deque<SafetensorsReader> files_;
  /// The file of each tensor, and the one file or index that messages name for them all.
  std::map<std::string, const SafetensorsReader*> homes_;
  /// The adapter's tensors that stand for the program's, and what it adds to the others.
  std::map<std::string, const StoredTensor*> replaced_;
  std::map<const StoredTensor*, LowRank> merged_;
  std::string source_;
  std::string optional_prefix_;
  std::vector<TiedName> tied_names_;
};

}  // namespace meshc::runtime
