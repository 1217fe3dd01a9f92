"""Writes a Hugging Face model in f32 for llama.cpp, whose package comes without its converter."""

from pathlib import Path
from typing import Any

import gguf


def describe(writer: Any, config: Any) -> None:
    writer.add_context_length(getattr(config, "max_position_embeddings", 512))
    writer.add_embedding_length(config.hidden_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_head_count(config.num_attention_heads)
    writer.add_vocab_size(config.vocab_size)
    writer.add_tokenizer_model("t5" if config.model_type == "t5" else "none")
    if config.model_type == "t5":
        writer.add_feed_forward_length(config.d_ff)
        writer.add_layer_norm_rms_eps(config.layer_norm_epsilon)
        writer.add_relative_attn_buckets_count(config.relative_attention_num_buckets)
        writer.add_decoder_start_token_id(config.decoder_start_token_id)
        # Only a program that takes text runs an encoder. Each letter is a token, and none ends it.
        writer.add_token_list([chr(0x4E00 + id_) for id_ in range(config.vocab_size - 1)] + ["x"])
        writer.add_token_scores([0.0] * config.vocab_size)
        writer.add_token_types([gguf.TokenType.NORMAL] * config.vocab_size)
        writer.add_eos_token_id(config.vocab_size - 2)
    elif config.model_type == "gpt2":
        writer.add_feed_forward_length(config.n_inner or 4 * config.hidden_size)
        writer.add_layer_norm_eps(config.layer_norm_epsilon)
    else:
        writer.add_feed_forward_length(config.intermediate_size)
        writer.add_head_count_kv(config.num_key_value_heads)
        writer.add_layer_norm_rms_eps(config.rms_norm_eps)


def write_gguf(model: Any, path: Path) -> None:
    """It is for timing: the order of the rotated entries, which costs nothing, is left as it is."""
    config = model.config
    architecture = gguf.MODEL_ARCH[config.model_type.upper()]
    names = gguf.get_tensor_name_map(architecture, config.num_hidden_layers)
    writer = gguf.GGUFWriter(path, config.model_type)
    describe(writer, config)
    for name, tensor in model.named_parameters():
        is_transposed = config.model_type == "gpt2" and ".h." in name and tensor.ndim == 2
        values = (tensor.T if is_transposed else tensor).detach().contiguous().numpy()
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight", ".bias")), values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
