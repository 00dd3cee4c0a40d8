"""Ranks sentences by how close their meaning is to the first."""

import argparse

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import onnxc

REPO = "Xenova/all-MiniLM-L6-v2"
SENTENCES = [
    "How do I reset my password?",
    "The train leaves at noon.",
    "I forgot my login details.",
    "Bake the bread for forty minutes.",
]


def embed(sentences: list[str]) -> np.ndarray:
    """One vector of length 1 for each sentence."""
    tokenizer = Tokenizer.from_file(hf_hub_download(REPO, "tokenizer.json"))
    tokenizer.enable_padding()
    tokenizer.enable_truncation(256)
    model = onnxc.compile(hf_hub_download(REPO, "onnx/model.onnx"))

    encoded = tokenizer.encode_batch(sentences)
    ids = np.array([each.ids for each in encoded])
    mask = np.array([each.attention_mask for each in encoded])
    inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
    tokens = model.run(inputs)["last_hidden_state"]
    sums = (tokens * mask[:, :, None]).sum(axis=1)
    return sums / np.linalg.norm(sums, axis=1, keepdims=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sentences", nargs="*", default=SENTENCES)
    sentences = parser.parse_args().sentences
    vectors = embed(sentences)
    print(sentences[0])
    for score, sentence in sorted(zip(vectors[1:] @ vectors[0], sentences[1:]), reverse=True):
        print(f"{score:6.3f}  {sentence}")


if __name__ == "__main__":
    main()
