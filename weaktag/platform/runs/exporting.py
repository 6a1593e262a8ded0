"""`weaktag.export`: a run's tagger, for programs that have no weaktag."""

import logging
from os import PathLike
from pathlib import Path

from weaktag.datasets.overwriting import check_apart
from weaktag.errors import WeaktagError, check_argument, unknown_name
from weaktag.platform.runs.outputs import check_replaceable, replaced
from weaktag.platform.runs.run_folder import model_folder

log = logging.getLogger(__name__)

FORMATS = ("onnx", "huggingface")


def export(
    run: str | Path, output: str | Path, *, format: str | None = None, overwrite: bool = False
) -> dict[str, Path]:
    """Write `output/onnx` and `output/huggingface`, or only the one that `format` names.

    Args:
        run: The folder of a run or of a sweep.
        output: The folder to write in.
        format: `onnx` or `huggingface`. Without it, one that cannot express the model is left out with a warning.
        overwrite: Replace an earlier export.

    Returns:
        The folder of each format that was written.

    Raises:
        WeaktagError: `run` holds no tagger, the export exists, or no format can express the model.
    """
    check_argument("output", output, str | PathLike)
    check_argument("format", format, str | None)
    if format is not None and format.lower() not in FORMATS:
        raise unknown_name("export format", format, FORMATS)
    source, parent = model_folder(run), Path(output).expanduser().resolve()
    folders = {name: parent / name for name in FORMATS if format is None or format.lower() == name}
    check_apart([source], *folders.values())
    for folder in folders.values():
        if folder.is_file() or parent.is_file():
            raise WeaktagError(f"A file is in the way of the folder {folder}. Choose another place with -o.")
        if folder.exists() and not overwrite:
            raise WeaktagError(f"{folder} exists. Replace it with --overwrite, or choose another place with -o.")

    from weaktag.models.exports import huggingface, onnx
    from weaktag.models.tagger import Tagger

    tagger, written, refusals = Tagger.load(source, "cpu"), {}, []
    for name, folder in folders.items():
        writer = onnx if name == "onnx" else huggingface
        try:
            writer.check(tagger)
            check_replaceable(folder)
            log.info(f"Writing {folder}.")
            with replaced(folder, own=writer.FILES) as staged:
                writer.write(tagger, staged)
            written[name] = folder
        except WeaktagError as error:
            refusals.append(str(error) + (f" {folder} is still the earlier export." if folder.exists() else ""))
    if not written:
        raise WeaktagError("\n".join(refusals))
    for refusal in refusals:
        log.warning(refusal)
    return written
