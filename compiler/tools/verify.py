"""`onnxc verify`: is the compiled model's answer right?"""

from __future__ import annotations

import math
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from onnxc import api, progress
from onnxc.errors import Error
from onnxc.frontend.load import load
from onnxc.options import Options
from onnxc.runtime.module import Model
from onnxc.tools.compare import Difference, compare
from onnxc.tools.files import Values, read_data_set
from onnxc.tools.locate import Fault, Locator, is_rounding, node_name
from onnxc.tools.oracle import Oracle
from onnxc.tools.samples import inputs_for, shapes_of, shapes_text
from onnxc.tools.terminal import listing, table

Report = dict[str, Any]

_REPEATS = 6  # of a model with random operators, to see which outputs change


def verify(path: Path, options: Options, data: Path | None = None) -> Report:
    """Judges the model in its own precision, and then measures what a lower one adds."""
    asked, options = options, replace(options, precision=None)
    with progress.shown(f"compiling {path.name}"):
        model = api.build(path, options)
        lower = api.build(path, asked) if asked.precision else None
    with progress.shown("comparing"), tempfile.TemporaryDirectory() as folder:
        inputs = inputs_for(model, load(path).graph, options, data)
        got = model.run(inputs)
        stored = read_data_set(data, "output", model.outputs) if data else {}
        if stored and (missing := [name for name in got if name not in stored]):
            raise Error(f"'{data}' has no output {listing(list(map(repr, missing)))}")
        oracle = None if stored else Oracle(path, Path(folder))
        try:
            want = oracle.run(inputs) if oracle else stored
        except Error as error:
            raise Error(f"{error}\nTo compare with stored outputs, give --data.") from None
        differences = {name: compare(got[name], want[name]) for name in got}
        statuses = {name: "match" if d.agrees else "mismatch" for name, d in differences.items()}
        statuses |= dict.fromkeys(_random_outputs(model, inputs, got), "random")
        against = oracle.name if oracle else "the stored outputs"

        fault, note = None, None
        if wrong := {k: differences[k] for k, status in statuses.items() if status == "mismatch"}:
            try:
                oracle = oracle or Oracle(path, Path(folder))
                right = oracle.run(inputs) if stored else want
                fault, checked = Locator(oracle, options, inputs).search(model._unit["kernels"])
                if fault is None:
                    rounded, note = _explain(wrong, checked, right, want, oracle.name)
                    statuses |= dict.fromkeys(rounded, "rounding")
            except Error as error:
                note = f"The search for the first wrong node failed: {error}"
        moved = lower.run(inputs) if lower else {}
    return {
        "ok": "mismatch" not in statuses.values(),
        "against": against,
        "made_up_inputs": data is None,
        "inputs": shapes_of(inputs),
        "outputs": [
            {"name": name, "status": status, **_describe(differences[name])}
            for name, status in statuses.items()
        ],
        "fault": fault and _describe_fault(fault),
        "note": note,
        "precision": asked.precision,
        "added_errors": [
            {"name": name, **_describe_added(compare(value, got[name]))}
            for name, value in moved.items()
            if statuses[name] != "random"
        ],
    }


def _random_outputs(model: Model, inputs: Values, first: Values) -> Iterator[str]:
    for _ in range(_REPEATS if model._manifest["random"] else 0):
        again = model.run(inputs)
        yield from (name for name in first if compare(again[name], first[name]).largest)


def _explain(
    wrong: dict[str, Difference], checked: Values, right: Values, want: Values, oracle: str
) -> tuple[list[str], str]:
    """No node is wrong, so `checked` is as right as the oracle's answer, however far from it."""
    rounded = [k for k, d in wrong.items() if is_rounding(d, compare(checked[k], right[k]))]
    if len(rounded) == len(wrong):
        note = "The network magnifies differences in rounding; that is no fault."
    elif any(not compare(right[name], want[name]).agrees for name in wrong):
        note = f"The stored outputs differ from {oracle}'s too: are they this model's?"
    else:
        note = "The error disappears when inner values are exposed, so no node can be named."
    return rounded, f"On the same inputs, each node agrees with {oracle}. {note}"


def _describe(difference: Difference) -> Report:
    errors = {"largest_error": difference.largest, "relative_error": difference.relative}
    finite = {key: value if math.isfinite(value) else None for key, value in errors.items()}
    return {**finite, "index": difference.index, "detail": difference.text}


def _describe_added(difference: Difference) -> Report:
    if 0 < difference.relative < math.inf:
        text = f"{difference.relative:.2%} of its norm; largest error {difference.largest:.2g}"
        difference = replace(difference, text=text)
    return _describe(difference)


def _describe_fault(fault: Fault) -> Report:
    nodes = [{"name": node_name(node), "op_type": node.op_type} for node in fault.nodes]
    return {"nodes": nodes, "value": fault.value, **_describe(fault.difference)}


def lines(report: Report) -> Iterator[str]:
    kind = "Made-up" if report["made_up_inputs"] else "Stored"
    yield f"{kind} inputs: {shapes_text(report['inputs'])}"
    yield f"Against {report['against']}:"
    rows = [
        (each["name"], "not comparable", "it is random")
        if each["status"] == "random"
        else (each["name"], each["status"], each["detail"])
        for each in report["outputs"]
    ]
    yield from table(rows, "<<<")
    if fault := report["fault"]:
        nodes = [f"{node['op_type']} node {node['name']!r}" for node in fault["nodes"]]
        if len(nodes) == 1:
            yield f"First wrong node: {nodes[0]}"
        else:
            yield f"First wrong nodes, right alone but not together: {listing(nodes, 12)}"
        yield f"  its output {fault['value']!r}: {fault['detail']}"
    if report["note"]:
        yield report["note"]
    if added := report["added_errors"]:
        yield f"Those are without --precision {report['precision']}, which adds:"
        yield from table([(each["name"], each["detail"]) for each in added], "<<")
    if all(each["status"] == "random" for each in report["outputs"]):
        yield "Nothing could be compared."
    else:
        yield "OK" if report["ok"] else "MISMATCH"
