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
    writer.add_tokenizer_model("none")
    if config.model_type == "gpt2":
        writer.add_feed_forward_length(config.n_inner or 4 * config.hidden_size)
        writer.add_layer_norm_eps(config.layer_norm_epsilon)
    else:
        writer.add_feed_forward_length(config.intermediate_size)
        writer.add_head_count_kv(config.num_key_value_heads)
        writer.add_layer_norm_rms_eps(config.rms_norm_eps)


def write_gguf(model: Any, path: Path) -> None:
    """It is for timing: the order of the rotated entries, which costs nothing, is left as it is."""
    config = model.config
    architecture = {"gpt2": gguf.MODEL_ARCH.GPT2, "llama": gguf.MODEL_ARCH.LLAMA}[config.model_type]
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
