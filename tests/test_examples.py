"""The examples and the real client, which need further packages or downloads."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from support import runtime_oracle

import onnxc

EXAMPLES = Path(__file__).parents[1] / "examples"


def run(script, *arguments):
    command = [sys.executable, EXAMPLES / script, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=1200)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.dask
def test_dask_workers_classify_as_the_oracle_does():
    import onnx

    with np.load(EXAMPLES / "digits/test_set.npz") as test_set:
        model = onnx.load(EXAMPLES / "digits/digits.onnx")
        (scores,) = runtime_oracle(model, {"images": test_set["images"]})
        correct = (scores.argmax(axis=1) == test_set["labels"]).sum()
    assert run("dask/batch.py") == f"{correct} of 360 correct, in 12 batches\n"


@pytest.mark.hub
def test_unmodified_fastembed_gives_the_same_vectors(monkeypatch):
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType
    from huggingface_hub import snapshot_download

    repo = "Xenova/all-MiniLM-L6-v2"
    folder = snapshot_download(repo, allow_patterns=["*.json", "onnx/model.onnx"])
    TextEmbedding.add_custom_model(repo, PoolingType.MEAN, True, ModelSource(hf=repo), dim=384)
    texts = ["Hello.", "A longer sentence, so that the other ones are padded.", "Größe", ""]

    def embed():
        client = TextEmbedding(repo, threads=1, specific_model_path=folder)
        return client.model.model, np.array(list(client.embed(texts, batch_size=3)))

    theirs, want = embed()
    monkeypatch.setattr(onnxruntime, "InferenceSession", onnxc.InferenceSession)
    ours, got = embed()

    assert isinstance(ours, onnxc.InferenceSession)
    assert not isinstance(theirs, onnxc.InferenceSession)
    np.testing.assert_allclose(got, want, atol=1e-5)


@pytest.mark.hub
def test_similarity_ranks_the_paraphrase_first():
    assert run("huggingface/similarity.py").splitlines()[1].endswith("I forgot my login details.")


@pytest.mark.torch
def test_classification_agrees_with_pytorch(tmp_path):
    import torch
    from PIL import Image
    from transformers import AutoModelForImageClassification

    example = runpy.run_path(str(EXAMPLES / "huggingface/classify.py"))
    picture = tmp_path / "picture.png"
    Image.effect_mandelbrot((400, 300), (-2, -1, 1, 1), 50).save(picture)
    network = AutoModelForImageClassification.from_pretrained(example["REPO"])
    want = network(torch.tensor(example["read_pixels"](picture))).logits[0].softmax(0).topk(5)

    output = run("huggingface/classify.py", picture, "--model", tmp_path / "model.onnx")

    shares, labels = zip(*re.findall(r"([0-9.]+)%  (.*)", output))
    assert list(labels) == [network.config.id2label[int(k)] for k in want.indices]
    np.testing.assert_allclose(np.float32(shares), 100 * want.values.detach(), atol=0.06)


@pytest.mark.torch
def test_generation_agrees_with_pytorch(tmp_path):
    from transformers import AutoModelForCausalLM, AutoTokenizer

    example, question = runpy.run_path(str(EXAMPLES / "huggingface/generate.py")), "Why is it cold?"
    tokenizer = AutoTokenizer.from_pretrained(example["REPO"])
    prompt = tokenizer(example["CHAT"].format(question), return_tensors="pt")
    network = AutoModelForCausalLM.from_pretrained(example["REPO"], dtype="float32")
    tokens = network.generate(**prompt, max_new_tokens=12, do_sample=False)
    want = tokenizer.decode(tokens[0, prompt.input_ids.shape[1] :], skip_special_tokens=True)

    model = tmp_path / "model.onnx"
    assert run("huggingface/generate.py", question, "--tokens=12", "--model", model) == want + "\n"
