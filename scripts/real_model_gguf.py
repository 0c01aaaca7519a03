"""Downloads MODEL from Hugging Face into FOLDER/hf and converts it to FOLDER/model.gguf. Run by real_model.sh.

    python real_model_gguf.py MODEL FOLDER

llama.cpp's own converter needs PyTorch. This one knows only the SmolLM2 models, and needs only NumPy.
"""

import json
import sys
from pathlib import Path

import gguf
import huggingface_hub
import numpy as np
import safetensors

FILES = ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"]


def read_json(path: Path) -> dict:
    return json.loads(path.read_bytes())


def add_architecture(writer: gguf.GGUFWriter, config: dict) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def add_tokenizer(writer: gguf.GGUFWriter, source: Path, config: dict) -> None:
    tokenizer = read_json(source / "tokenizer.json")
    ids = tokenizer["model"]["vocab"]
    tokens = sorted(ids, key=ids.get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens])
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(read_json(source / "tokenizer_config.json")["chat_template"])


def widened(bfloat16: bytes, shape: list[int]) -> np.ndarray:
    """A bfloat16 is the top half of a float32, which is the type that llama.cpp runs fastest on a CPU at this size."""
    return (np.frombuffer(bfloat16, np.uint16).astype(np.uint32) << 16).view(np.float32).reshape(shape)


def interleaved(weights: np.ndarray, head_size: int) -> np.ndarray:
    """Rotary embeddings pair a head's two halves in Hugging Face's layout, and neighbouring rows in llama.cpp's."""
    return weights.reshape(-1, 2, head_size // 2, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)


def add_weights(writer: gguf.GGUFWriter, source: Path, config: dict) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head_size = config["hidden_size"] // config["num_attention_heads"]
    for name, tensor in safetensors.deserialize((source / "model.safetensors").read_bytes()):
        weights = widened(tensor["data"], tensor["shape"])
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            weights = interleaved(weights, head_size)
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight",)), weights)


def main(model: str, folder: Path) -> None:
    source = Path(huggingface_hub.snapshot_download(model, local_dir=folder / "hf", allow_patterns=FILES))
    config = read_json(source / "config.json")
    unfinished = folder / "model.gguf.part"
    writer = gguf.GGUFWriter(unfinished, "llama")
    add_architecture(writer, config)
    add_tokenizer(writer, source, config)
    add_weights(writer, source, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    unfinished.replace(folder / "model.gguf")
    (source / "model.safetensors").unlink()


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
