"""Speech models. The synthesiser also speaks the audio that the others listen to."""

from __future__ import annotations

import json
from collections.abc import Sequence
from functools import cache

import numpy as np
import onnx

from .case import Case, l2_error
from .reference import Tensors, run, session
from .samples import hub_file, hub_model, wheel_file

RATE = 16000
_VOICES = "rhasspy/piper-voices"
_VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
# The ferry was late again, so we walked along the harbour. The lamp never went out.
PHONEMES = (
    "ðə fˈɛɹi wʌz lˈeɪt ɐɡˈɛn, sˈoʊ wiː wˈɔːkt ɐlˈɔŋ ðə hˈɑːɹbɚ.",  # noqa: RUF001
    "ðə lˈæmp nˈɛvɚ wɛnt ˈaʊt.",  # noqa: RUF001
)


def _piper_feed(phonemes: str) -> Tensors:
    table = json.loads(hub_file(_VOICES, f"{_VOICE}.json").read_bytes())["phoneme_id_map"]
    ids = [table[symbol][0] for symbol in "_".join(f"^{phonemes}$")]
    return {
        "input": np.array([ids], np.int64),
        "input_lengths": np.array([len(ids)], np.int64),
        "scales": np.array([0, 1, 0], np.float32),  # noise, duration, duration noise
    }


@cache
def spoken() -> tuple[np.ndarray, ...]:
    """The sentences of PHONEMES as float32 audio at 16 kHz."""
    voice, clips = session(hub_model(_VOICES, _VOICE)), []
    for phonemes in PHONEMES:
        audio = run(voice, _piper_feed(phonemes))["output"].ravel()
        resampled = np.fft.irfft(np.fft.rfft(audio), len(audio) * RATE // 22050)
        clips.append((0.7 * resampled / np.abs(resampled).max()).astype(np.float32))
    return tuple(clips)


def piper() -> Case:
    return Case(
        "Piper (VITS) text to speech; the length of the audio depends on the data",
        f"huggingface.co/{_VOICES}, {_VOICE}",
        "MIT",
        hub_model(_VOICES, _VOICE),
        [_piper_feed(phonemes) for phonemes in PHONEMES],
        l2_error(1e-3),
        note="Both noise scales are 0, so what RandomNormalLike returns is multiplied away.",
    )


def silero_vad() -> Case:
    data = wheel_file("silero-vad==6.2.3", "silero_vad/data/silero_vad.onnx")
    model = onnx.load_from_string(data)
    reference = session(model)

    def stream(clips: Sequence[np.ndarray], rate: int, steps: int) -> Tensors:
        """The inputs of the last of `steps` calls, with the state that the earlier ones left."""
        hop, context = rate * 32 // 1000, rate * 4 // 1000
        state = np.zeros((2, len(clips), 128), np.float32)
        for start in range(0, steps * hop, hop):
            frames = np.stack([c[:: RATE // rate][start : start + context + hop] for c in clips])
            feed = {"input": frames, "state": state, "sr": np.array(rate, np.int64)}
            state = run(reference, feed)["stateN"]
        return feed

    clips = spoken()
    return Case(
        "Silero voice activity detector: one 32 ms frame, with recurrent state",
        "the silero-vad 6.2.3 package, silero_vad.onnx",
        "MIT",
        model,
        [stream(clips[:1], RATE, 20), stream(clips, RATE, 2), stream(clips[1:], 8000, 10)],
        note="Data set 2 is at 8 kHz and takes the other branch of the outermost If.",
    )


def whisper_encoder() -> Case:
    from transformers import WhisperFeatureExtractor, WhisperModel

    from .export import Wrapper, traced

    repo = "openai/whisper-tiny"
    extract = WhisperFeatureExtractor.from_pretrained(repo)
    feeds = [
        {"input_features": extract(clips, sampling_rate=RATE, return_tensors="np").input_features}
        for clips in ([np.concatenate(spoken())], list(spoken()))
    ]
    encoder = WhisperModel.from_pretrained(repo).encoder
    module = Wrapper(encoder, lambda m, x: m(x).last_hidden_state)
    axes = {"input_features": {0: "batch"}, "last_hidden_state": {0: "batch"}}
    return Case(
        "Whisper-tiny audio encoder: 1-D convolutions and attention over 1500 frames",
        f"huggingface.co/{repo}, TorchScript exporter",
        "Apache-2.0",
        traced(module, feeds[0], ["last_hidden_state"], axes, opset=17),
        feeds,
        l2_error(1e-4),
    )
