/* A compiled model, for C and C++. `meshc build --emit library` writes a copy of this header.
 *
 * A function that returns an int gives 0, or else 1 with a message in meshc_library_error(). Any
 * thread may call them, but a model serves one call at a time, in the process that opened it. */
#pragma once

/* NOLINTBEGIN: this is C. */
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#ifndef MESHC_LIBRARY_TYPES
#define MESHC_LIBRARY_TYPES

typedef struct meshc_model meshc_model;

/* Ids may be given in either integer type. */
typedef enum meshc_type { MESHC_F32, MESHC_I32, MESHC_I64 } meshc_type;

/* Dense and row-major. Where a model lists its tensors, `data` is null, and a first size of -1
 * stands for any number of rows. */
typedef struct meshc_tensor {
  const char* name;
  meshc_type type;
  int32_t rank;
  const int64_t* shape;
  void* data;
} meshc_tensor;

typedef struct meshc_prompt {
  const int32_t* ids;
  int64_t length;
} meshc_prompt;

/* As in transformers. A temperature of 0 is greedy too, and a top_k of 0 keeps all tokens. With a
 * max_new_tokens of 0, the weights' config or the model's length ends a sequence. */
typedef struct meshc_decoding {
  int32_t do_sample;
  int64_t max_new_tokens, top_k;
  double temperature, top_p, repetition_penalty, length_penalty;
  uint64_t seed;
  const int32_t* stop_ids;
  int64_t stop_id_count;
} meshc_decoding;

typedef struct meshc_token {
  int64_t row; /* The number of its prompt. */
  int32_t id;
  float logprob; /* Under the model, before any penalty or temperature. */
  int32_t is_last;
} meshc_token;

/* It runs on the caller's thread. Any result but 0 stops the generation, which is no error. */
typedef int (*meshc_token_callback)(const meshc_token* token, void* context);

#endif

/* Of this thread's last call that failed. It is valid until the next that fails. */
const char* meshc_library_error(void);

/* `weights` is a folder, as for --init. `adapter` is one as for --adapter, or null. With 0
 * `threads`, it takes all usable cores. */
int meshc_library_open(const char* weights, const char* adapter, int32_t threads,
                       meshc_model** model);
/* `model` may be null. A call that is under way finishes first. */
void meshc_library_close(meshc_model* model);

/* What predict takes and gives. Each list is valid until the model is closed. */
int meshc_library_inputs(meshc_model* model, const meshc_tensor** tensors, int32_t* count);
int meshc_library_outputs(meshc_model* model, const meshc_tensor** tensors, int32_t* count);

/* Of a library built --for predict. Fills the `outputs`, which may be any of the model's, and needs
 * only the inputs that those are computed from. */
int meshc_library_predict(meshc_model* model, const meshc_tensor* inputs, int32_t input_count,
                          const meshc_tensor* outputs, int32_t output_count);

/* Of a library built --for generate: the settings of the weights' generation_config.json. */
int meshc_library_default_decoding(meshc_model* model, meshc_decoding* decoding);
/* A null `decoding` stands for those. The tokens of several prompts come interleaved. */
int meshc_library_generate(meshc_model* model, const meshc_prompt* prompts, int64_t count,
                           const meshc_decoding* decoding, meshc_token_callback callback,
                           void* context);

#ifdef __cplusplus
}
#endif
/* NOLINTEND */
