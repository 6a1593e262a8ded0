import pytest

from weaktag.errors import WeaktagError
from weaktag.options import SourceOptions
from weaktag.sources.guidelines import Guideline, read_guidelines


def read(folder, content):
    (folder / "types.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_guidelines(str(folder / "types.yaml"))


def test_a_type_has_a_description_and_may_have_examples_and_all_stays_text(tmp_path):
    typed = "\ufeffDish: A food\r\nNO:\r\n  Description: A number\r\n  examples: [12:30, 007, yes]\r\nCity:\r\n"
    assert read(tmp_path, typed) == {
        "Dish": Guideline("A food"),
        "NO": Guideline("A number", ("12:30", "007", "yes")),
        "City": Guideline(),
    }


def test_a_list_of_types_will_do(tmp_path):
    assert read(tmp_path, "- PER\n- LOC: A place") == {"PER": Guideline(), "LOC": Guideline("A place")}


def test_python_gives_what_the_file_would_hold():
    given = SourceOptions.of(llm="any", guidelines={"LOC": {"examples": "Oslo"}, "PER": None}).guidelines
    assert read_guidelines(given) == {"LOC": Guideline("", ("Oslo",)), "PER": Guideline()}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "names no types"),
        ("PER:A person\nLOC:A place", "A space follows the colon"),
        ("PER: A person\nLOC: A place: a city", "line 2: not valid YAML.*quote a value"),
        ("PER: a\nPER: b", "PER is given twice"),
        ("PER: a\nper: b", "per is given twice"),
        ("O: nothing", "cannot be a type"),
        ("types:\n  PER: A person", "the type types has the key 'per'.*a line for each type"),
        ("PER:\n  examples: [{a: b}]", "a list of strings"),
        ("PER: !!python/object/apply:os.getcwd []", "not valid YAML"),
        ("PER: a".encode("utf-16"), "Save it as UTF-8"),
        ("".join(f"T{number}: a\n" for number in range(201)), "from 1 to 200 types"),
    ],
)
def test_another_form_is_refused_with_its_cause(tmp_path, content, message):
    with pytest.raises(WeaktagError, match=message):
        read(tmp_path, content)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(WeaktagError, match=r"Cannot read the file of guidelines .*none\.yaml: No such file"):
        read_guidelines(str(tmp_path / "none.yaml"))
