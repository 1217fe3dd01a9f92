#include "runtime/data/text/helper.h"

// The assembler finds a file on the include path.
#define MESHC_EMBED(module)                         \
  asm(".pushsection .rodata\n"                      \
      "meshc_helper_" #module                       \
      ":\n"                                         \
      ".incbin \"runtime/data/text/helper/" #module \
      ".py\"\n"                                     \
      ".byte 0\n"                                   \
      ".popsection");                               \
  extern "C" [[gnu::visibility("hidden")]] const char meshc_helper_##module[]

MESHC_EMBED(chats);
MESHC_EMBED(encoder);
MESHC_EMBED(examples);
MESHC_EMBED(helper);
MESHC_EMBED(prompts);
MESHC_EMBED(records);

namespace meshc::runtime {

std::vector<HelperModule> helper_modules() {
  return {{"chats.py", meshc_helper_chats},       {"encoder.py", meshc_helper_encoder},
          {"examples.py", meshc_helper_examples}, {"helper.py", meshc_helper_helper},
          {"prompts.py", meshc_helper_prompts},   {"records.py", meshc_helper_records}};
}

}  // namespace meshc::runtime
