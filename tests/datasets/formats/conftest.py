import os
from pathlib import Path

import pytest

from weaktag.datasets.files import ReadOptions, read_records


@pytest.fixture
def read(tmp_path):
    """Save content under a name, and read its records."""

    def read(name, content, labels=True, **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return list(read_records(path, ReadOptions(**options), labels=labels))

    return read


@pytest.fixture
def spans():
    return lambda records: [(span.start, span.end, *span.labels) for record in records for span in record.spans]


@pytest.fixture
def words():
    return lambda records: [[record.text[start:end] for start, end in record.words] for record in records]


@pytest.fixture
def public():
    """A file among the public corpora."""

    def public(path):
        file = Path(os.environ.get("WEAKTAG_MIRROR", ""), path)
        if not file.exists():
            pytest.skip(f"needs {path} under WEAKTAG_MIRROR")
        return file

    return public
