"""The figures that the two papers print: F1 by row, in the order of `COLUMNS`. None where a paper has none."""

from cells import ENCODERS, OPEN

Row = tuple[float | None, ...]

COLUMNS: dict[str, tuple[str, ...]] = {
    "auto": OPEN,
    "cupul": OPEN,
    "ablations": ("wikigold",),
    "incomplete": tuple(ENCODERS),
}
PUBLISHED: dict[str, dict[str, Row]] = {
    "auto": {
        "The best in CuPUL's Table 2": (86.64, 54.78, 70.53, 74.48, 81.57),
        "The knowledge base that made the labels": (71.40, 35.83, 47.76, 52.45, 64.32),
    },
    "cupul": {
        "CuPUL": (85.09, 54.34, 70.53, 73.10, 81.57),
        "CuPUL without curricula": (83.18, 50.12, 66.43, 65.15, 79.91),
        "CuPUL with self-training": (86.64, 54.78, 70.19, 74.48, 80.92),
        "Early-stopped": (75.61, 46.61, 51.55, 59.11, 73.66),
        "Fully supervised": (90.11, 52.19, 86.43, 72.39, 90.99),
        "The dictionary": (71.40, 35.83, 47.76, 52.45, 64.32),
        "AutoNER": (67.00, 26.10, 47.54, 51.39, 79.99),
        "Conf-MPU": (79.16, None, None, None, 77.22),
        "BOND": (81.15, 48.01, 60.07, 65.74, None),
        "RoSTER": (85.40, None, 67.80, None, None),
        "SCDL": (83.69, 51.10, 64.13, 68.47, None),
        "ATSEN": (85.59, 52.46, None, 70.55, None),
        "SANTA": (86.59, None, None, 71.79, 79.23),
    },
    "ablations": {
        "CuPUL": (70.53,),
        "Voters' ensemble": (64.65,),
        "CuPUL without curricula": (66.43,),
        "CuPUL without Conf-MPU": (66.57,),
    },
    "incomplete": {
        "simple": (79.2, 68.8, 59.8, 63.8),
        "mcrf": (22.8, 11.6, 47.2, 29.1),
        "partial-perceptron": (41.3, 33.3, 36.8, 30.6),
        "transductive-perceptron": (20.7, 11.4, 47.0, 26.7),
        "kfold-hard": (89.0, 81.5, 73.1, 78.5),
        "kfold-soft": (89.5, 82.0, 73.7, 78.8),
        "complete": (90.9, 85.8, 82.4, 82.4),
    },
}
