"""The folder of an MLflow model, as a run logs it and as `export --format mlflow` writes it."""

import tempfile
import warnings
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path

import weaktag
from weaktag.platform import MLFLOW_SETTINGS, environment

FILES = (
    "MLmodel",
    "artifacts",
    "code",
    "conda.yaml",
    "pyfunc_model.py",
    "python_env.yaml",
    "requirements.txt",
    "__pycache__",
)

_TEXT_NEEDS = ("numpy", "pyarrow", "sentencex", "regex", "filelock")
_TORCH_NEEDS, _ONNX_NEEDS = ("torch", "transformers"), ("onnxruntime", "tokenizers", "safetensors")
_CODE = Path(__file__).with_name("pyfunc_model.py")
_OUTPUT = [{"text": "Oslo", "spans": [{"start": 0, "end": 4, "label": "LOC", "text": "Oslo", "score": 0.9}]}]


def save_model(folder: Path, encoder_weights: Mapping[str, str], onnx: bool = False) -> None:
    """Write all but the tagger, which the caller puts in `TAGGER_FOLDER`: MLflow would copy its weights twice.

    `encoder_weights` has the address of each file of the encoder that is kept elsewhere.
    """
    needs = (*(_ONNX_NEEDS if onnx else _TORCH_NEEDS), *_TEXT_NEEDS)
    with environment(MLFLOW_SETTINGS), tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings():
        import mlflow.pyfunc
        from mlflow.models import Model, infer_signature

        # With an example, MLflow would load the whole tagger to try it.
        warnings.filterwarnings("ignore", ".*An input example was not provided")
        Path(scratch, "tagger").mkdir()
        mlflow.pyfunc.save_model(
            str(folder),
            python_model=str(_CODE),
            artifacts={"tagger": f"{scratch}/tagger"},
            code_paths=[str(Path(weaktag.__file__).parent)],
            # MLflow enforces a schema of the input, and none admits both a list of strings and a table.
            signature=infer_signature(None, _OUTPUT, {"threshold": 0.0}),
            model_config={"encoder_weights": dict(encoder_weights)},
            pip_requirements=[f"{name}=={version(name).split('+')[0]}" for name in needs],
        )
        # MLflow notes where the code was on this machine, and then reads only the file's name.
        model = Model.load(folder)
        model.flavors["python_function"]["model_code_path"] = _CODE.name
        model.save(folder / "MLmodel")
