import runpy
from pathlib import Path

import numpy as np
import pytest

SCRIPT = Path(__file__).parents[2] / "experiments" / "calibration.py"


def test_the_figures_of_four_spans():
    script = runpy.run_path(str(SCRIPT))
    judged = script["Judged"](np.array([1.0, 0.9, 0.55, 0.55]), np.array([True, False, True, True]), gold=6)
    assert judged.calibration_error == pytest.approx((2 * abs(0.95 - 0.5) + 2 * abs(0.55 - 1)) / 4)
    assert judged.at(0.9) == pytest.approx((1 / 2, 1 / 6, 1 / 4))
    assert "| 0.9 to 1.0 | 4 | 95.0% | 50.0% |" in script["tables"]([judged, judged])
