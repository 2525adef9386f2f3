"""Turning a llama-architecture safetensors model into a Q8_0 GGUF file.

A model converted on a wrong guess loads and then talks nonsense, so `Source` accepts only what is
known to be right: plain llama with SmolLM's tokenizer. Tensors pass through memory one at a time.
"""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import gguf
import numpy as np
from gguf.utility import LocalTensor, SafetensorsLocal
from numpy.typing import NDArray

from watchbill.agents.local.child import OnProgress, unusable
from watchbill.base.failures import Failed

DESCRIPTION_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json")

_Q8_0 = gguf.GGMLQuantizationType.Q8_0
_F32 = gguf.GGMLQuantizationType.F32
_STORED_AS = {
    "F32": _F32,
    "F16": gguf.GGMLQuantizationType.F16,
    "BF16": gguf.GGMLQuantizationType.BF16,
}
_PLAIN_LLAMA = {
    "hidden_act": "silu",
    "attention_bias": False,
    "mlp_bias": False,
    "rope_scaling": None,
    "rope_interleaved": False,
    "quantization_config": None,
}
_SMOLLM_SPLITTING = [
    {"type": "Digits", "individual_digits": True},
    {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True},
]


def not_convertible(reason: str) -> Failed:
    return unusable(
        "model-not-convertible",
        f"Watchbill converts only llama models with SmolLM's tokenizer, and {reason}.",
        "Name a GGUF build of the model: local:OWNER/REPO:FILE.gguf.",
    )


@dataclass(frozen=True)
class Source:
    """A model's small files, which are enough to refuse it before its weights are downloaded."""

    config: dict[str, Any]
    tokenizer: dict[str, Any]
    chat_template: str

    @classmethod
    def read(cls, folder: Path) -> Self:
        config, tokenizer, chat = (
            json.loads((folder / name).read_bytes()) for name in DESCRIPTION_FILES
        )
        if config.get("model_type") != "llama":
            raise not_convertible(f"this one's architecture is {config.get('model_type')!r}")
        for setting, plain in _PLAIN_LLAMA.items():
            if config.get(setting, plain) != plain:
                raise not_convertible(f"this one changes {setting}")
        splitting = (tokenizer.get("pre_tokenizer") or {}).get("pretokenizers")
        is_bpe = tokenizer["model"].get("type") == "BPE"
        if not is_bpe or splitting != _SMOLLM_SPLITTING or tokenizer.get("normalizer"):
            raise not_convertible("this one has another tokenizer")
        if not isinstance(chat.get("chat_template"), str):
            raise not_convertible("this one has no chat template in tokenizer_config.json")
        return cls(config, tokenizer, chat["chat_template"])


def convert(source: Source, weights: list[Path], target: Path, on_progress: OnProgress) -> None:
    tensors = {
        name: tensor for file in weights for name, tensor in SafetensorsLocal(file).tensors.items()
    }
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, source.config["num_hidden_layers"])
    writer = gguf.GGUFWriter(target, "llama")
    _describe_network(writer, source.config)
    _describe_tokenizer(writer, source)
    for name, tensor in tensors.items():
        renamed = names.get_name(name, try_suffixes=[".weight"])
        if renamed is None or tensor.dtype not in _STORED_AS:
            raise not_convertible(f"this one has the unknown tensor {name} ({tensor.dtype})")
        kind = _kind_for(tensor)
        block, block_bytes = gguf.GGML_QUANT_SIZES[kind]
        size = math.prod(tensor.shape) // block * block_bytes
        writer.add_tensor_info(renamed, tensor.shape, np.dtype(np.float32), size, raw_dtype=kind)

    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    total = sum(tensor.data_range.size for tensor in tensors.values())
    done = 0
    for name, tensor in tensors.items():
        values = _load(name, tensor, source.config)
        writer.write_tensor_data(gguf.quantize(values, _kind_for(tensor)))
        done += tensor.data_range.size
        on_progress("Converting to GGUF", done, total)
    writer.close()


def _kind_for(tensor: LocalTensor) -> gguf.GGMLQuantizationType:
    block, _ = gguf.GGML_QUANT_SIZES[_Q8_0]
    return _Q8_0 if len(tensor.shape) == 2 and tensor.shape[1] % block == 0 else _F32


def _load(name: str, tensor: LocalTensor, config: dict[str, Any]) -> NDArray[np.float32]:
    values = gguf.dequantize(tensor.mmap_bytes(), _STORED_AS[tensor.dtype]).reshape(tensor.shape)
    if not name.endswith(("q_proj.weight", "k_proj.weight")):
        return values
    # Rotary embedding pairs row i of a head with row i + half here, but with i + 1 in llama.cpp.
    halves = values.reshape(-1, 2, _head_size(config) // 2, tensor.shape[1])
    return halves.swapaxes(1, 2).reshape(tensor.shape)


def _head_size(config: dict[str, Any]) -> int:
    return int(config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"])


def _describe_network(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    heads = config["num_attention_heads"]
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(config.get("num_key_value_heads") or heads)
    writer.add_key_length(_head_size(config))
    writer.add_value_length(_head_size(config))
    writer.add_rope_dimension_count(_head_size(config))
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])


def _describe_tokenizer(writer: gguf.GGUFWriter, source: Source) -> None:
    size = source.config["vocab_size"]
    texts = [f"[PAD{number}]" for number in range(size)]
    kinds = [gguf.TokenType.UNUSED] * size
    for text, number in source.tokenizer["model"]["vocab"].items():
        texts[number] = text
        kinds[number] = gguf.TokenType.NORMAL
    for added in source.tokenizer["added_tokens"]:
        texts[added["id"]] = added["content"]
        kinds[added["id"]] = (
            gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
        )
    merges = source.tokenizer["model"]["merges"]

    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(texts)
    writer.add_token_types(kinds)
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])
    writer.add_bos_token_id(source.config["bos_token_id"])
    writer.add_eos_token_id(source.config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(source.chat_template)
