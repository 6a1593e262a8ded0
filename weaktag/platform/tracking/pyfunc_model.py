"""A saved tagger as an `mlflow.pyfunc` model. MLflow keeps this file with the model, in place of a pickle."""

import shutil
import tempfile
from pathlib import Path

from mlflow.artifacts import download_artifacts
from mlflow.models import set_model
from mlflow.pyfunc import PythonModel, PythonModelContext


class TaggerModel(PythonModel):
    # From type hints on `predict`, MLflow would make a schema that admits only one form of input.
    _skip_type_hint_validation = True

    def load_context(self, context: PythonModelContext) -> None:
        from weaktag.models.loading import load_tagger

        with tempfile.TemporaryDirectory() as scratch:
            folder = shutil.copytree(context.artifacts["tagger"], Path(scratch, "tagger"))
            # A frozen encoder is kept once for all the runs that use it.
            for uri in context.model_config["encoder_weights"].values():
                download_artifacts(uri, dst_path=str(folder / "encoder"))
            self._tagger = load_tagger(folder)

    def predict(self, context, model_input, params=None):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN201
        """A record with spans for each text: one string, a list or array of them, or a table with a `text` column."""
        texts = model_input
        if hasattr(texts, "columns") or isinstance(texts, dict):
            names = list(texts)
            if "text" not in names and len(names) != 1:
                raise ValueError(f"Give the texts in a column named text. The columns are {names}.")
            texts = texts["text" if "text" in names else names[0]]
        texts = texts.tolist() if hasattr(texts, "tolist") else texts
        threshold = (params or {}).get("threshold", 0.0)
        return list(self._tagger.tag([texts] if isinstance(texts, str) else list(texts), threshold))


set_model(TaggerModel())
