// The names of what `derive-decoding` makes, as the runtime knows them.
#pragma once

#include <array>

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringRef.h"

namespace meshc::named {

inline constexpr llvm::StringLiteral kDecodeFunction = "decode", kSampleFunction = "sample";
/// Each takes a quarter of the tokens of the one before.
inline constexpr std::array<llvm::StringLiteral, 3> kPrefillFunctions{"prefill", "prefill_quarter",
                                                                      "prefill_sixteenth"};

inline bool isDecodingFunction(llvm::StringRef name) {
  return name == kDecodeFunction || name == kSampleFunction ||
         llvm::is_contained(kPrefillFunctions, name);
}

}  // namespace meshc::named
