"""CuPUL: curriculum-based positive-unlabelled learning."""
