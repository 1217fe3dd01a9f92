// The file of --predict, which has the rows in order, in whatever order they end.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "runtime/base/files/atomic_file.h"
#include "runtime/decoding/decoder.h"
#include "runtime/generation/text.h"

namespace meshc::runtime {

class ContinuationFile {
 public:
  /// Lines have a text unless `codec` is null.
  ContinuationFile(const std::string& path, TextCodec* codec) : file_(path), codec_(codec) {}

  void add(const NewToken& token);
  void publish();

 private:
  struct Continuation {
    std::vector<int32_t> ids;
    double logprob = 0;
    bool has_ended = false;
  };

  void write(const Continuation& continuation);

  AtomicFile file_;
  TextCodec* codec_;
  std::map<int64_t, Continuation> unwritten_;  ///< By row.
  int64_t next_row_ = 0, bytes_ = 0;
};

}  // namespace meshc::runtime
