"""A model as one ONNX file, from pixels to probabilities."""

from igre.export.writing import export_onnx, labels_path

__all__ = ["export_onnx", "labels_path"]
