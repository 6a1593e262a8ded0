"""`weaktag.load`."""

from pathlib import Path
from typing import Any

from weaktag.models.loading import TextTagger, load_tagger
from weaktag.platform.run_folder import model_folder


def load(path: str | Path, **options: Any) -> TextTagger:
    """Load a trained tagger, with the dictionaries that it carries.

    Args:
        path: The folder of a run or of a sweep, a run's `model` folder, or an ONNX export, which needs no torch.
        options: More dictionaries and patterns, as `weaktag tag` takes them: `dictionary`, `pattern`, `trust`, `case`,
            `type`, `map` and `id_threshold`. The tagger's `save` packs them.

    Returns:
        The tagger, with its `types` and the methods `tag` and `save`.

    Raises:
        WeaktagError: The folder holds no tagger or a damaged one, or an option is wrong.
    """
    folder = model_folder(path)
    if not options:  # A small export starts sooner without the imports below.
        return load_tagger(folder)
    from weaktag.commands.options import PackingOptions
    from weaktag.sources.catalogue import SourceSet

    given = PackingOptions.of(**options)
    overrides, tagger = SourceSet(given).overrides(given.id_threshold), load_tagger(folder)
    tagger.add(overrides)
    return tagger
