"""A stand-in for huggingface.co on loopback, and a tiny llama with random weights to put on it."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
from gguf.vocab import bytes_to_unicode

COMMIT = "c0ffee" * 6 + "c0de"
WIDTH = 64
VOCABULARY = ["<s>", "</s>", *bytes_to_unicode().values(), "ab"]


def tiny_llama(**config):
    """The files of a repository, by name."""
    described = {
        "config.json": {
            "model_type": "llama",
            "hidden_size": WIDTH,
            "intermediate_size": WIDTH,
            "num_hidden_layers": 1,
            "num_attention_heads": 2,
            "max_position_embeddings": 512,
            "rope_theta": 10000,
            "rms_norm_eps": 1e-5,
            "vocab_size": len(VOCABULARY),
            "bos_token_id": 0,
            "eos_token_id": 1,
            **config,
        },
        "tokenizer.json": {
            "added_tokens": [{"id": n, "content": VOCABULARY[n], "special": True} for n in (0, 1)],
            "pre_tokenizer": {
                "pretokenizers": [
                    {"type": "Digits", "individual_digits": True},
                    {
                        "type": "ByteLevel",
                        "add_prefix_space": False,
                        "trim_offsets": True,
                        "use_regex": True,
                    },
                ]
            },
            "model": {
                "type": "BPE",
                "vocab": {text: number for number, text in enumerate(VOCABULARY)},
                "merges": [["a", "b"]],
            },
        },
        "tokenizer_config.json": {
            "chat_template": "{% for message in messages %}{{ message.content }}{% endfor %}"
        },
    }
    files = {name: json.dumps(content).encode() for name, content in described.items()}
    return files | {"model.safetensors": _safetensors(tiny_weights())}


def tiny_weights():
    shapes = {"embed_tokens": (len(VOCABULARY), WIDTH), "norm": (WIDTH,)}
    for part in ("input_layernorm", "post_attention_layernorm"):
        shapes[f"layers.0.{part}"] = (WIDTH,)
    for part in "qkvo":
        shapes[f"layers.0.self_attn.{part}_proj"] = (WIDTH, WIDTH)
    for part in ("gate", "up", "down"):
        shapes[f"layers.0.mlp.{part}_proj"] = (WIDTH, WIDTH)
    random = np.random.default_rng(0)
    return {
        f"model.{name}.weight": random.uniform(-1, 1, shape).astype("<f2")
        for name, shape in shapes.items()
    }


def _safetensors(tensors):
    header, body = {}, b""
    for name, values in tensors.items():
        span = [len(body), len(body) + values.nbytes]
        header[name] = {"dtype": "F16", "shape": values.shape, "data_offsets": span}
        body += values.tobytes()
    encoded = json.dumps(header).encode()
    return len(encoded).to_bytes(8, "little") + encoded + body


class Hub(ThreadingHTTPServer):
    """Holds one repository, acme/tiny. While `flowing` is clear, the weights stall halfway."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files = tiny_llama()
        self.status = 200
        self.requests = []
        self.halfway = threading.Event()
        self.flowing = threading.Event()
        self.flowing.set()

    def downloads(self, name):
        return self.requests.count(("GET", f"/acme/tiny/resolve/{COMMIT}/{name}"))

    def handle_error(self, request, client_address):
        """Tests kill the client in mid-download."""


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub = self.server
        hub.requests.append((self.command, self.path))
        listing = {
            "id": "acme/tiny",
            "sha": COMMIT,
            "siblings": [{"rfilename": name} for name in hub.files],
        }
        pages = {f"/acme/tiny/resolve/{COMMIT}/{name}": body for name, body in hub.files.items()}
        pages["/api/models/acme/tiny"] = json.dumps(listing).encode()
        body = pages.get(self.path, b"")
        self.send_response(hub.status if body else 401)  # The real hub hides what does not exist.
        self.send_header("Content-Length", len(body))
        self.send_header("ETag", hashlib.sha256(body).hexdigest())
        self.send_header("X-Repo-Commit", COMMIT)
        self.end_headers()
        if self.command == "HEAD":
            return
        self.wfile.write(body[: len(body) // 2])
        if self.path.endswith(".safetensors"):
            hub.halfway.set()
            hub.flowing.wait()
        self.wfile.write(body[len(body) // 2 :])

    do_HEAD = do_GET  # noqa: N815

    def log_message(self, *_):
        pass
