"""`weaktag audit`: train the voters, weigh their opinion, and write the folder.

audit.html       the findings, to read
audit.json       the same as data
dictionary.tsv   the dictionary with the advice, to edit
annotate.jsonl   the sentences to annotate next; its ending depends on the format
"""

import json
import logging
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from weaktag.commands.options import AuditOptions
from weaktag.datasets.corpus import Sentences
from weaktag.datasets.files import write_records
from weaktag.datasets.formats.catalogue import named_format
from weaktag.datasets.in_memory import Texts
from weaktag.datasets.overwriting import check_apart
from weaktag.errors import WeaktagError
from weaktag.evaluation.audit import Findings, examine
from weaktag.evaluation.coverage import coverage_json, coverage_notices
from weaktag.evaluation.reports import audit_page
from weaktag.migrations import AUDIT
from weaktag.outputs import digest_of_path, earlier_output, output_folder, replaced, reserved
from weaktag.platform.runners import ProgressObserver, open_runner
from weaktag.platform.store import Store
from weaktag.sources.catalogue import SourceSet
from weaktag.sources.combining import source_warnings
from weaktag.sources.dictionaries.dictionary import write_dictionary
from weaktag.sources.preparation import prepare

log = logging.getLogger(__name__)

PAGE, CONTENT, DICTIONARY = "audit.html", "audit.json", "dictionary.tsv"
ANNOTATE = {
    "jsonl": "annotate.jsonl",
    "prodigy": "annotate.jsonl",
    "doccano": "annotate.jsonl",
    "label-studio": "annotate.json",
    "brat": "annotate",
    "conll": "annotate.conll",
}


@dataclass(frozen=True)
class Audit:
    folder: Path
    result: dict[str, Any]
    """The content of `audit.json`."""


def audit(input: Texts, output: str | Path, **options: Any) -> Audit:
    """Look for wrong and missing labels, and write what was found to the folder `output`.

    Args:
        input: A path, a benchmark's name, a list of strings or of records, or a table.
        output: The audit's folder.
        options: Those of `weaktag audit`, with underscores. `settings` are CuPUL's.

    Returns:
        The audit: its `folder`, and the content of `audit.json` as `result`.

    Raises:
        WeaktagError: An input or a setting is wrong, or `output` holds something else.
    """
    given = AuditOptions.of(input, output=output, **options)
    sentences, overwrite = given.sentences, given.overwrite
    if (to := named_format(given.to)) not in ANNOTATE:
        raise WeaktagError(f"The sentences to annotate cannot be written as {to}. Use --to {'|'.join(ANNOTATE)}.")
    folder, seed = output_folder(given.output, "label audit"), given.seed
    written = (PAGE, CONTENT, DICTIONARY, *ANNOTATE.values())
    check_apart(given.files, *(folder / name for name in written))
    with reserved(folder):
        if (earlier := _earlier_digests(folder)) is not None:
            _unedited_files(folder, earlier, ANNOTATE[to], overwrite)
        chosen = SourceSet(given, given.reading.splitter, seed)
        data = prepare(given, seed, chosen)
        if data.unlabelled is not None:
            raise WeaktagError(f"{given.name} has no labels to audit. Give a source, such as --tagger RUN.")
        # Only now torch, which takes seconds: a mistake in a file is reported without that wait.
        from weaktag.algorithms.checks import collapse_warnings
        from weaktag.algorithms.cupul import audit_votes

        with (
            ProgressObserver() as progress,
            open_runner(
                given.runner,
                Store(),
                observer=progress,
                gpus_per_fit=given.gpus_per_fit,
                cpus_per_fit=given.cpus_per_fit,
            ) as fits,
        ):
            made = audit_votes(given.settings, data, seed, fits, fits.device)
        algorithm, task, votes, tuned = made.algorithm, made.task, made.votes, made.tuned
        warnings = collapse_warnings(data.train, votes.predicted, data.train.sentences)
        if warnings:
            warnings.append("So the voters cannot be trusted, and the dictionary is left as it is.")
        known = [record for corpus in (data.clean, data.dev) if corpus for record in corpus.records()]
        annotated = Sentences.of_records(known) if known else None
        findings = examine(
            votes,
            sentences,
            dictionary=chosen.dictionary,
            case=given.case,
            annotated=annotated,
            trusted=not warnings,
            tuned=tuned,
            linker=chosen.overrides().linker,
        )
        described = {
            "name": given.name,
            "settings": asdict(algorithm),
            "seed": seed,
            "model": {**asdict(task.architecture), "device": task.device, "precision": task.precision},
            "data": data.as_json(),
            "labels": {**coverage_json(task.corpus, votes.coverage), "sources": list(data.labelled_by)},
            "warnings": [*source_warnings(data.labelled_by), *warnings],
            "notices": [*task.notices, *([] if warnings else coverage_notices(task.corpus, votes.coverage))],
            "fits_trained": len(fits.trained),
            "fits_reused": len(fits.reused),
        }
        return _publish(folder, described, findings, to, overwrite)


def _publish(folder: Path, described: Mapping[str, Any], findings: Findings, to: str, overwrite: bool) -> Audit:
    annotate = ANNOTATE[to]
    own = [PAGE, CONTENT, DICTIONARY, annotate]
    with replaced(folder, own) as staged:
        write_dictionary(findings.advice.rows(findings.excerpts), staged / DICTIONARY)
        write_records(findings.to_annotate, staged / annotate, to)
        digests = {name: digest_of_path(staged / name) for name in (DICTIONARY, annotate)}
        # Checked again, since there was time to edit them while the voters trained.
        if (earlier := _earlier_digests(folder)) is None:
            log.warning("The audit in %s is damaged: %s is cut short. It is written again.", folder, CONTENT)
        own += _unedited_files(folder, digests if earlier is None else earlier, annotate, overwrite)
        content = AUDIT.stamp({**described, "annotate": annotate, "digests": digests})
        text = json.dumps(content | findings.as_json(), indent=2, ensure_ascii=False)
        result = json.loads(text)
        (staged / CONTENT).write_text(text + "\n", encoding="utf-8")
        (staged / PAGE).write_text(audit_page(result), encoding="utf-8")
    return Audit(folder, result)


def _earlier_digests(folder: Path) -> dict[str, str] | None:
    """Those of the files that an earlier audit wrote for the user to edit. None if its record of them is damaged."""
    earlier = earlier_output(folder, CONTENT, AUDIT, evidence=PAGE)
    return {} if earlier is None else dict(earlier.get("digests", {})) if earlier else None


def _unedited_files(folder: Path, written: Mapping[str, str], annotate: str, overwrite: bool) -> list[str]:
    """What a new audit may take the place of. It is an error if it needs the place of the user's work."""
    present = [name for name in dict.fromkeys([DICTIONARY, *ANNOTATE.values()]) if (folder / name).exists()]
    edited = [name for name in present if digest_of_path(folder / name) != written.get(name)]
    for name in (DICTIONARY, annotate):
        if name in edited and not overwrite:
            raise WeaktagError(
                f"{folder / name} has been edited since the audit wrote it. Choose another folder with -o to keep "
                "your work, or add --overwrite to replace it."
            )
    return [name for name in present if name not in edited]
