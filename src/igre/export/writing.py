"""Joining a backbone's graph and the steps around it into one file."""

import json
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
from onnx import compose, helper, numpy_helper

from igre.classifier import Classifier, PathLike
from igre.errors import IgreError, SettingsError
from igre.export import steps
from igre.export.backbone import backbone_graph
from igre.heads.confidence import DEFAULT_REJECT, novelty_limit
from igre.results import check_confidence
from igre.system.files import check_output, replacing

MAX_BYTES = 2_000_000_000
"""An ONNX file is one protobuf message, which must stay under 2 GiB."""

_STORAGE = {"float32": np.float32, "int8": np.float16}


def export_onnx(
    classifier: Classifier,
    path: PathLike,
    precision: str = "int8",
    reject: float = DEFAULT_REJECT,
    overwrite: bool = False,
    min_confidence: float = 0.0,
) -> None:
    """Write the model as one file that needs only ONNX Runtime (docs/export.md).

    Its input `image` is uint8 of shape (batch, height, width, 3). Its outputs are `probabilities`
    (batch, classes) and `known` (batch,). The class names, in that order, are a JSON list in the
    metadata key `labels` and in the file `labels_path(path)`. `reject` is the share of known images
    that may be called unknown. `known` is also false if no probability reaches `min_confidence`.
    """
    if precision not in _STORAGE:
        raise SettingsError(f"Unknown precision {precision!r} for export. Use float32 or int8.")
    check_confidence(min_confidence)
    path = Path(path)
    check_output(path, overwrite)
    check_output(labels_path(path), overwrite)
    limit, learner, storage = novelty_limit(reject), classifier.learner, _STORAGE[precision]
    decider = learner.decider(classifier.progress)
    spec = classifier.backbone.cached(classifier.progress)
    backbone = backbone_graph(spec, precision, classifier.progress)
    assert learner.scaling is not None and spec.size is not None
    learner.scaling.check(backbone.graph.output[0].type.tensor_type.shape.dim[-1].dim_value)
    before = [steps.resize(spec.size)]
    after = [
        steps.scale(learner.scaling),
        steps.score(decider.head, storage),
        steps.recognise(decider.anchors, learner.calibration, limit, storage),
        steps.calibrate(learner.calibration),
        steps.answer(min_confidence),
    ]
    size = backbone.ByteSize() + sum(x.nbytes for step in after for x in step.constants.values())
    if size > MAX_BYTES:
        raise IgreError(
            f"The file would be {size / 1e9:.1f} GB, and ONNX allows {MAX_BYTES / 1e9:g} GB. "
            f"Export a model with fewer classes{', or use int8' if precision != 'int8' else ''}."
        )
    model = _for_each_image(before, backbone, after, len(decider.labels))
    facts = {
        "backbone": spec.name,
        "precision": precision,
        "reject": str(reject),
        "min_confidence": str(min_confidence),
    }
    labels = json.dumps(decider.labels)
    helper.set_model_props(model, {"labels": labels, **facts})
    with replacing(labels_path(path)) as names, replacing(path) as temporary:
        names.write_text(labels + "\n")
        temporary.write_bytes(model.SerializeToString())


def labels_path(path: Path) -> Path:
    """The file of class names beside an exported file, for runtimes that cannot read metadata."""
    return path.with_suffix(".labels.json")


def _for_each_image(
    before: list[steps.Step], backbone: onnx.ModelProto, after: list[steps.Step], classes: int
) -> onnx.ModelProto:
    """A model that runs the steps and the backbone on one image of the batch at a time.

    An int8 backbone takes its scale from all that it is given, so answers would otherwise depend
    on the other images. It also keeps a batch of large photos from multiplying the memory.
    """
    body = onnx.parser.parse_graph(
        f"one_image (uint8[height, width, 3] picture) => (float[{classes}] shares, bool answered)"
        "{}"
    )
    _append(body, before)
    _append_backbone(body, backbone.graph)
    _append(body, after)
    whole = onnx.parser.parse_graph(
        "igre (uint8[batch, height, width, 3] image)"
        f"=> (float[batch, {classes}] probabilities, bool[batch] known) {{}}"
    )
    whole.node.append(
        helper.make_node(
            "Scan", ["image"], ["probabilities", "known"], body=body, num_scan_inputs=1
        )
    )
    return helper.make_model(
        whole,
        producer_name="igre",
        ir_version=backbone.ir_version,
        opset_imports=backbone.opset_import,
        functions=backbone.functions,
    )


def _append(body: onnx.GraphProto, parts: list[steps.Step]) -> None:
    for step in parts:
        body.node.extend(onnx.parser.parse_graph(f"step () => () {{{step.text}}}").node)
        body.initializer.extend(
            numpy_helper.from_array(array, name) for name, array in step.constants.items()
        )


def _append_backbone(body: onnx.GraphProto, backbone: onnx.GraphProto) -> None:
    compose.add_prefix_graph(backbone, "backbone/", inplace=True)
    for node in backbone.node:
        del node.metadata_props[:]  # PyTorch's stack traces, which name the user's folders
    body.node.append(helper.make_node("Identity", ["pixels"], ["backbone/pixels"]))
    body.node.extend(backbone.node)
    body.node.append(helper.make_node("Identity", ["backbone/embedding"], ["embedding"]))
    body.initializer.extend(backbone.initializer)
