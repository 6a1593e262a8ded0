"""The commands that train, label and score. Each calls its function in `weaktag.commands` and prints the result."""

import json
import sys
from contextlib import redirect_stdout
from typing import Annotated, Any

import typer

import weaktag
from weaktag.cli import tables
from weaktag.cli.flags import with_options
from weaktag.commands import options as models
from weaktag.outputs import relative

_HOW_TO_USE = {
    "onnx": "python {folder}/tag.py < texts.txt",
    "mlflow": "mlflow models serve -m {folder} --env-manager local",
    "huggingface": 'pipeline("token-classification", "{folder}", aggregation_strategy="first")',
}


@with_options(models.TrainOptions)
def train(**options: Any) -> None:
    """Train a tagger from text and sources of labels, or from incomplete annotations. Run it again to resume."""
    tables.print_run(weaktag.train(**options))


@with_options(models.TagOptions)
def tag(**options: Any) -> None:
    """Find the entities in text with a trained tagger. Sources add to them, or overrule them."""
    from weaktag.commands.records import tag

    tag(models.TagOptions.of(**options))


@with_options(models.SweepOptions)
def sweep(
    *,
    schema: Annotated[bool, typer.Option("--schema", help="Only print a sweep file's JSON Schema.")] = False,
    **options: Any,
) -> None:
    """Search for the best settings on Ray Tune, or fill in a table of results. Run it again to resume."""
    if schema:
        from weaktag.platform.sweeps.sweep_file import SweepFile

        print(json.dumps(SweepFile.model_json_schema(), indent=2))
    else:
        tables.print_sweep(weaktag.sweep(**options))


@with_options(models.TableOptions)
def table(**options: Any) -> None:
    """Print the results of sweeps and of papers as one table of methods by corpora."""
    from weaktag.commands.results import table

    print(table(models.TableOptions.of(**options)), end="")


@with_options(models.LeaderboardOptions)
def leaderboard(**options: Any) -> None:
    """Rank results by corpus and protocol, as a Markdown page and a static HTML page."""
    from weaktag.commands.results import leaderboard

    pages = leaderboard(models.LeaderboardOptions.of(**options))
    tables.say(f"Wrote {' and '.join(map(str, pages))}.")


@with_options(models.LabelOptions)
def label(**options: Any) -> None:
    """Label text with dictionaries, patterns, files of spans and taggers, and say what each gave."""
    from weaktag.commands.records import write_labels

    sources = write_labels(models.LabelOptions.of(**options))
    with redirect_stdout(sys.stderr):  # The records may be on standard output.
        tables.print_sources(sources)


@with_options(models.ScoreOptions)
def score(
    *, as_json: Annotated[bool, typer.Option("--json", help="Print fractions as JSON.")] = False, **options: Any
) -> None:
    """Precision, recall and F1 of one file's entities against another's: strict, relaxed and by type."""
    from weaktag.datasets.overwriting import check_apart

    check_apart([options["gold"], options["predicted"]], None)
    scores = weaktag.score(**options)
    if as_json:
        print(json.dumps(scores, indent=2))
    else:
        tables.print_scores(scores)


@with_options(models.CompareOptions)
def compare(
    *, as_json: Annotated[bool, typer.Option("--json", help="Print everything as JSON.")] = False, **options: Any
) -> None:
    """Tag a text with two taggers: their scores, the entities won, lost and retyped, and what differed in training."""
    from weaktag.datasets.formats.output import json_text, text_output
    from weaktag.datasets.overwriting import check_apart

    check_apart([options["input"]], None)
    compared = weaktag.compare(**options)
    if as_json:
        with text_output(None) as output:
            print(json_text(compared, indent=2), file=output)
    else:
        tables.print_comparison(compared, options["output"])


@with_options(models.ConvertOptions)
def convert(**options: Any) -> None:
    """Write a corpus in another format."""
    from weaktag.commands.records import convert

    convert(models.ConvertOptions.of(**options))


@with_options(models.ReviewOptions)
def review(**options: Any) -> None:
    """Answer questions about sentences and terms in a local page, while the tagger learns. Run it again to go on."""
    from weaktag.review.server import review

    review(models.ReviewOptions.of(**options))


@with_options(models.AuditOptions)
def audit(**options: Any) -> None:
    """Find wrong labels, missed entities, harmful and missing terms, and the sentences to annotate next."""
    tables.print_audit(weaktag.audit(**options))


@with_options(models.ExportOptions)
def export(**options: Any) -> None:
    """Write a tagger, or a faster student of it, as ONNX, an MLflow model or a Hugging Face folder."""
    for name, folder in weaktag.export(**options).items():
        print(f"{name}: {_HOW_TO_USE[name].format(folder=relative(folder))}")


@with_options(models.ServeOptions)
def serve(**options: Any) -> None:
    """Serve a tagger over HTTP, until Ctrl-C. POST /tag with {"texts": [...]} gives the records of `tag`."""
    from weaktag.commands.serve import serve

    serve(models.ServeOptions.of(**options))


@with_options(models.CheckOptions)
def check(**options: Any) -> None:
    """Check on a toy corpus that an algorithm keeps the rules that runs and sweeps rely on."""
    from weaktag.algorithms.catalogue import make_algorithm
    from weaktag.algorithms.conformance import check_algorithm

    given = models.CheckOptions.of(**options)
    check_algorithm(make_algorithm(given.algorithm, given.settings))
    print(f"{given.algorithm} passes the conformance check.")
