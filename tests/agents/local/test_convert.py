import gguf
import numpy as np
import pytest

from tests.agents.local.hub import tiny_llama, tiny_weights
from watchbill.base.failures import Failed


@pytest.mark.parametrize(
    ("converted", "original", "first_rows"),
    [
        ("attn_v", "v_proj", [0, 1, 2, 3]),
        ("attn_q", "q_proj", [0, 16, 1, 17]),
        ("attn_k", "k_proj", [0, 16, 1, 17]),
    ],
)
def test_weights_keep_their_values_and_rotary_rows_are_paired(
    tiny, converted, original, first_rows
):
    tensors = {tensor.name: tensor for tensor in gguf.GGUFReader(tiny).tensors}
    tensor = tensors[f"blk.0.{converted}.weight"]
    expected = tiny_weights()[f"model.layers.0.self_attn.{original}.weight"][first_rows]
    assert tensor.tensor_type.name == "Q8_0"
    values = gguf.dequantize(tensor.data, tensor.tensor_type)
    np.testing.assert_allclose(values[:4], expected, atol=0.005)


@pytest.mark.parametrize(
    ("file", "old", "new", "reason"),
    [
        ("config.json", b'"llama"', b'"qwen3"', "architecture is 'qwen3'"),
        ("config.json", b"{", b'{"rope_scaling": {"factor": 8},', "changes rope_scaling"),
        ("tokenizer.json", b"Digits", b"Split", "another tokenizer"),
        ("tokenizer_config.json", b"chat_template", b"other", "no chat template"),
        ("model.safetensors", b"v_proj", b"x_proj", "unknown tensor"),
    ],
)
def test_a_model_that_might_convert_wrongly_is_refused(make_gguf, file, old, new, reason):
    files = tiny_llama()
    files[file] = files[file].replace(old, new)
    with pytest.raises(Failed, match=reason):
        make_gguf(files)
