"""A model as one ONNX file, translated from the JAX functions that `predict` itself runs."""
