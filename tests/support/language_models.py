"""Tiny language models in the forms that litert-torch exports, and what they compute, from the whole text in NumPy."""

import json
import struct
from dataclasses import dataclass

import numpy as np

from iree_core.protobuf import delimited_field, fixed_field, integer_field, varint
from tests.support import bundles
from tests.support.builder import ModelBuilder

# As a byte-level tokenizer writes them: a space, a line break, and the two bytes of an e with an accent.
MERGES = ["a b", "e r", "Ġ a", "u s"]
PIECES = ["<pad>", "<s>", "<end>", *"abcdefghijklmnopqrstuvwxyz.ĠĊÃ©", *(pair.replace(" ", "") for pair in MERGES)]
PAD, START, END = range(3)
BYTE_LEVEL = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": False}
FLAGS = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False) | {"special": True}
TOKENIZER = json.dumps(
    {
        "version": "1.0",
        "truncation": {"direction": "Right", "max_length": 4, "strategy": "LongestFirst", "stride": 0},
        "added_tokens": [{"id": token, "content": PIECES[token], **FLAGS} for token in (PAD, START, END)],
        "pre_tokenizer": BYTE_LEVEL,
        "decoder": BYTE_LEVEL,
        "model": {"type": "BPE", "vocab": {piece: token for token, piece in enumerate(PIECES)}, "merges": MERGES},
    }
)
TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}{{ m.role[0] }} {{ m.content }}{{ eos_token }}{% endfor %}"
    "{% if add_generation_prompt %}a {% endif %}"
)

WIDTH, CAPACITY, RING, WINDOW, DECAY, SCALE = 16, 96, 8, 5, 0.8, 0.05
WORDS, EXTRAS, HEAD, PLACES = (
    np.random.default_rng(seed).normal(size=(rows, WIDTH)).astype(np.float32)
    for seed, rows in enumerate([len(PIECES)] * 3 + [CAPACITY])
)
STATE_TYPES = {"k": 1, "v": 2, "ring_k": 3, "ring_v": 4, "c": 5}


def text_field(number, text):
    return delimited_field(number, text.encode())


def token_field(number, token):
    """A text, or a list of numbers."""
    numbers = b"" if isinstance(token, str) else b"".join(map(varint, token))
    return delimited_field(number, delimited_field(1, delimited_field(1, numbers)) if numbers else text_field(2, token))


def llm_metadata(start="<s>", stops=([END],), template=TEMPLATE, padding="<pad>", sampling=None, more=b""):
    """`sampling` is the type, k, p and the temperature."""
    fields = [token_field(1, start) if start else b"", *(token_field(2, stop) for stop in stops)]
    if sampling:
        floats = (fixed_field(number, struct.pack("<f", sampling[number - 1])) for number in (3, 4))
        fields.append(delimited_field(4, integer_field(1, sampling[0]), integer_field(2, sampling[1]), *floats))
    fields += [integer_field(5, CAPACITY), delimited_field(6, delimited_field(1))]
    fields += [text_field(7, template) if template else b"", token_field(13, padding) if padding else b""]
    return b"".join(fields) + more


@dataclass(frozen=True)
class Design:
    """Each layer adds what it attends to: "cache" all tokens, "ring" a window, and "recurrent" a decaying sum."""

    layers: tuple = ("cache", "cache")
    lengths: tuple = (4, 16)
    mask: str | None = "float32"
    embedders: tuple = ()  # The lengths of their signatures.
    has_extras: bool = False
    guards_state: bool = False  # Whether recurrent layers pass over the padding token in a prefill.
    is_split: bool = False
    is_dynamic: bool = False
    is_described: bool = True
    other_input: str = ""

    def logits(self, tokens):
        """Those after the last token."""
        x = (WORDS[tokens] + PLACES[: len(tokens)] + self.has_extras * EXTRAS[tokens]).astype(np.float64)
        ages = np.subtract.outer(*[np.arange(len(tokens))] * 2)
        for layer in self.layers:
            weights = DECAY**ages if layer == "recurrent" else np.exp(x @ x.T * SCALE)
            weights *= (ages >= 0) & (ages < (WINDOW if layer == "ring" else CAPACITY))
            x = np.tanh(x + weights @ x / (1 if layer == "recurrent" else weights.sum(1, keepdims=True)))
        return HEAD @ x[-1]

    def greedy(self, prompt, count, stops=(END,)):
        tokens = list(prompt)
        while len(tokens) < len(prompt) + count and (token := int(self.logits(tokens).argmax())) not in stops:
            tokens.append(token)
        return tokens[len(prompt) :]

    def bundle(self, metadata=None, tokenizer=None, mask_type=1, others=(), block=16384):
        sections = [
            (bundles.LLM_METADATA, llm_metadata() if metadata is None else metadata),
            tokenizer or (bundles.HUGGING_FACE, bundles.compressed_tokenizer(TOKENIZER)),
            (bundles.MODEL, self.model(), "prefill_decode"),
            *[(bundles.EXECUTOR_METADATA, self.executor_metadata(mask_type))] * self.is_described,
            *others,
        ]
        if self.embedders:
            sections.append((bundles.MODEL, self._embedder(WORDS), "embedder"))
        if self.has_extras:
            sections.append((bundles.MODEL, self._embedder(EXTRAS[:, None]), "per_layer_embedder"))
        if self.is_split:
            sections.append((bundles.MODEL, self._auxiliary(), "aux"))
        return bundles.litertlm(sections, block=block)

    def model(self):
        signatures = {"decode": 1} | {
            "prefill" if self.is_dynamic else f"prefill_{length}": length for length in self.lengths
        }
        return _model({key: (self._main, key == "decode", length) for key, length in signatures.items()})

    def _states(self):
        """The name, the type and the shape of each."""
        for number, layer in enumerate(self.layers):
            if layer == "recurrent":
                yield f"kv_cache_c_{number}", "c", (1, WIDTH)
            for side in "kv" * (layer != "recurrent"):
                kind, places = (f"ring_{side}", RING) if layer == "ring" else (side, CAPACITY)
                yield f"kv_cache_{side}_{number}", kind, (1, places, 1, WIDTH)

    def executor_metadata(self, mask_type=1):
        fields = [delimited_field(3, integer_field(1, mask_type), integer_field(3, WINDOW * ("ring" in self.layers)))]
        for name, kind, _ in self._states():
            names = (text_field(number, name) for number in range(1, 5))
            fields.append(
                delimited_field(2, *names, integer_field(6, STATE_TYPES[kind]), integer_field(7, kind != "c"))
            )
        return delimited_field(1, *fields)

    def _embedder(self, table):
        def lookup(g, length):
            tokens = g.input("token_ids", (1, length), "int32")
            return {"embeddings": g.op("GATHER", [table, tokens], (1, length, *table.shape[1:]))}

        return _model({f"embedder_{length}": (lookup, length) for length in self.embedders})

    def _auxiliary(self):
        def rope(g, length):
            return {"pos_emb": g.op("GATHER", [PLACES, g.input("input_pos", (length,), "int32")], (length, WIDTH))}

        def mask(g, length):
            past = g.op("LESS", [_count(CAPACITY), g.input("time_step", (), "int32")], (CAPACITY,), "bool")
            rows = g.op("BROADCAST_TO", [past, [length, CAPACITY]], (length, CAPACITY), "bool")
            valid, square = g.input("valid_mask", (1, length), "bool"), (length, length)
            new = g.op("LOGICAL_AND", [np.tri(length, dtype=bool), valid], square, "bool")
            visible = g.op("CONCATENATION", [rows, new], (length, CAPACITY + length), "bool", axis=1)
            return {"mask_global": g.op("SELECT_V2", [visible, 0.0, -100.0], (length, CAPACITY + length))}

        def update(g, length):
            positions = g.input("input_pos", (length,), "int32")
            return {
                name: g.write(g.input(name, shape), g.input(name.replace("cache", "slice"), (length, WIDTH)), positions)
                for name, _, shape in self._states()
            }

        parts = {"rope": rope, "mask": mask, "cache_update": update}
        signatures = {f"decode_{name}": (part, 1) for name, part in parts.items()}
        signatures |= {f"prefill_{name}_{n}": (part, n) for name, part in parts.items() for n in self.lengths}
        return _model(signatures)

    def _main(self, g, is_decode, length):
        length, places = (-1 if self.is_dynamic and not is_decode else length), -1 if self.is_dynamic else CAPACITY
        rows = (length, WIDTH)
        if self.other_input:
            g.input(self.other_input, (1,))
        tokens = None if self.embedders else g.input("tokens", (1, length), "int32")
        x = g.input("embeddings", (1, *rows)) if self.embedders else g.op("GATHER", [WORDS, tokens], (1, *rows))
        x = g.reshape(x, rows)
        if self.has_extras:
            x = g.op("ADD", [x, g.reshape(g.input("per_layer_embeddings", (1, length, 1, WIDTH)), rows)], rows)
        positions = None if self.is_split else g.input("input_pos", (length,), "int32")
        x = g.op(
            "ADD", [x, g.input("pos_emb", rows) if self.is_split else g.op("GATHER", [PLACES, positions], rows)], rows
        )
        outputs = {}
        for number, layer in enumerate(self.layers):
            names = [f"kv_cache_{side}_{number}" for side in "kv"]
            if layer == "recurrent":
                name, guard = f"kv_cache_c_{number}", tokens if self.guards_state and not is_decode else None
                mixed, outputs[name] = g.decaying_sum(g.input(name, (1, WIDTH)), x, guard)
            elif layer == "ring":
                old = [g.input(name, (1, RING, 1, WIDTH)) for name in names]
                new = [g.write_ring(ring, x, positions, tokens) for ring in old]
                outputs |= zip(names, new, strict=True)
                mask = g.input("local_mask", (1, 1, length, RING + length * (not is_decode)), self.mask)
                mixed = g.attend(x, new if is_decode else [g.extend(ring, x) for ring in old], mask)
            elif self.is_split:
                outputs |= {name.replace("cache", "slice"): g.op("ADD", [x, 0.0], rows) for name in names}
                both = [g.extend(g.input(name, (1, CAPACITY, 1, WIDTH)), x) for name in names]
                mixed = g.attend(x, both, g.input("mask_global", (length, CAPACITY + length)))
            else:
                new = [g.write(g.input(name, (1, places, 1, WIDTH)), x, positions) for name in names]
                outputs |= zip(names, new, strict=True)
                if self.mask:
                    mask = g.input("mask", (1, 1, length, places), self.mask)
                else:
                    mask = g.op("GATHER", [np.tri(CAPACITY, dtype=bool), positions], (length, CAPACITY), "bool")
                mixed = g.attend(x, new, mask)
            x = g.op("TANH", [g.op("ADD", [x, mixed], rows)], rows)
        if is_decode:
            outputs["logits"] = g.reshape(g.op("FULLY_CONNECTED", [x, HEAD, None], (1, len(HEAD))), (1, 1, len(HEAD)))
        return outputs


def _count(stop):
    return np.arange(stop, dtype=np.int32)


def _model(signatures):
    b = ModelBuilder()
    for number, (key, (build, *arguments)) in enumerate(signatures.items()):
        builder = b.subgraph() if number else b
        outputs = {name: tensor.index for name, tensor in build(_Graph(builder), *arguments).items()}
        builder.output(*outputs.values())
        builder.signature(key, outputs=outputs)
    return b.build()


@dataclass
class _Tensor:
    index: int
    shape: tuple  # With -1 for a dynamic dim.
    dtype: str


class _Graph:
    def __init__(self, builder):
        self._builder, self._inputs = builder, {}

    def input(self, name, shape, dtype="float32"):
        if name not in self._inputs:
            index = self._builder.input(np.abs(shape), dtype, name=name, signature=shape if -1 in shape else None)
            self._inputs[name] = _Tensor(index, shape, dtype)
        return self._inputs[name]

    def op(self, name, operands, shape, dtype="float32", **options):
        b = self._builder
        indices = [x if x is None else x.index if isinstance(x, _Tensor) else b.constant(x) for x in operands]
        result = b.tensor(np.abs(shape), dtype, signature=shape if -1 in shape else None)
        return _Tensor(b.op(name, indices, result, **options), shape, dtype)

    def reshape(self, x, shape):
        return self.op("RESHAPE", [x, list(shape)], shape, x.dtype)

    def product(self, a, b, transposed=False):
        return self.op("BATCH_MATMUL", [a, b], (a.shape[0], b.shape[not transposed]), adj_y=transposed)

    def rows(self, cache):
        return self.reshape(cache, (cache.shape[-3], WIDTH)) if len(cache.shape) == 4 else cache

    def extend(self, cache, x):
        return self.op("CONCATENATION", [self.rows(cache), x], (cache.shape[1] + x.shape[0], WIDTH))

    def write(self, cache, x, positions):
        first = self.op("SLICE", [positions, [0], [1]], (1,), "int32")
        start = self.op("CONCATENATION", [[0], first, [0, 0]], (4,), "int32")
        return self.op("DYNAMIC_UPDATE_SLICE", [cache, self.reshape(x, (1, x.shape[0], 1, WIDTH)), start], cache.shape)

    def write_ring(self, ring, x, positions, tokens):
        """It passes over the padding token, and adds up the keys that fall on one place."""
        length = x.shape[0]
        places = self.op("FLOOR_MOD", [positions, RING], (length,), "int32")
        chosen = self.op("EQUAL", [_count(RING)[:, None], places], (RING, length), "bool")
        if length > 1:
            valid = self.op("NOT_EQUAL", [tokens, PAD], (1, length), "bool")
            chosen = self.op("LOGICAL_AND", [chosen, valid], chosen.shape, "bool")
        replaced = self.op("REDUCE_ANY", [chosen, [1]], (RING, 1), "bool", keep_dims=True)
        new = self.product(self.op("CAST", [chosen], chosen.shape), x)
        return self.reshape(self.op("SELECT_V2", [replaced, new, self.rows(ring)], (RING, WIDTH)), ring.shape)

    def attend(self, x, caches, mask):
        keys, values = map(self.rows, caches)
        scores = self.product(self.op("MUL", [x, SCALE], x.shape), keys, transposed=True)
        if len(mask.shape) == 4:
            mask = self.op("SQUEEZE", [mask], scores.shape, mask.dtype, squeeze_dims=[0, 1])
        if mask.dtype == "bool":
            scores = self.op("SELECT_V2", [mask, scores, -1e4], scores.shape)
        else:
            scores = self.op("ADD", [scores, self.op("CAST", [mask], scores.shape)], scores.shape)
        return self.product(self.op("SOFTMAX", [scores], scores.shape, beta=1.0), values)

    def decaying_sum(self, state, x, tokens):
        """Without `tokens`, padding counts like any token."""
        length, wide = x.shape[0], (x.shape[0], 1 + x.shape[0])
        counts = np.ones((1, length), np.float32)
        if tokens:
            counts = self.op("CAST", [self.op("NOT_EQUAL", [tokens, PAD], (1, length), "bool")], (1, length))
        counts = self.op("CONCATENATION", [[[1.0]], counts], (1, 1 + length), axis=1)
        times = self.op("CUMSUM", [counts, 1], counts.shape)
        now = self.reshape(self.op("SLICE", [times, [0, 1], [1, length]], (1, length)), (length, 1))
        weights = self.op("POW", [DECAY, self.op("SUB", [now, times], wide)], wide)
        weights = self.op("MUL", [self.op("MUL", [weights, counts], wide), np.tri(*wide, 1, np.float32)], wide)
        sums = self.product(weights, self.op("CONCATENATION", [state, x], (1 + length, WIDTH)))
        return sums, self.op("SLICE", [sums, [length - 1, 0], [1, WIDTH]], state.shape)
