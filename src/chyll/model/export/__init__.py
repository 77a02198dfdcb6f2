"""A model as ONNX, C or an FMU, translated from the JAX functions that `predict` itself runs.

`stages`, `layout`, `tracing` and `rewrites` serve every format. The other files here write ONNX.
"""
