"""The service that E2B's code-interpreter SDKs call, and its Jupyter kernels."""
