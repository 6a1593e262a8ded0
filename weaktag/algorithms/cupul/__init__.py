"""CuPUL: curriculum-based positive-unlabelled learning (Li, Zhou, Qiao, Wang and Li)."""
