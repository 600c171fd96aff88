"""The two kernel operations on an NVIDIA GPU.

The rows are scaled on the host, as for every engine, and copied to the GPU once (`rows`). After that only indices,
weights and results travel. `tiles` cuts an operation into pieces that fit the GPU's memory and launches `kernels.cu`.
"""
