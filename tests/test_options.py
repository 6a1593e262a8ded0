"""One field of a model is an option in every interface."""

import pickle
from pathlib import Path
from typing import Annotated, Literal

import pytest
import typer
from pydantic import Field

from weaktag.cli.flags import Command, with_options
from weaktag.commands.options import ReviewOptions, TrainOptions
from weaktag.errors import OptionError, WeaktagError
from weaktag.options import DataOptions, option
from weaktag.validation import validated


class Extended(DataOptions):
    """Mine"""

    longest_term: Annotated[int, Field(ge=1)] = option(8, "N", "The most words in a term.")


def typed(*arguments):
    app, seen = typer.Typer(), []

    @app.command(cls=Command)
    @with_options(Extended)
    def run(**options):
        seen.append(Extended.of(**options))

    app(list(arguments), standalone_mode=False)
    return seen[0]


def test_a_new_field_is_a_flag_and_a_keyword_with_one_check():
    assert typed("a.txt", "--longest-term", "3") == Extended.of("a.txt", longest_term=3)
    assert typed("a.txt").longest_term == 8
    with pytest.raises(WeaktagError, match=r"^--longest-term is '0'\. It should be greater than or equal to 1\.$"):
        typed("a.txt", "--longest-term", "0")
    with pytest.raises(WeaktagError, match=r"^longest_term is 0\. It should be greater than or equal to 1\.$"):
        Extended.of("a.txt", longest_term=0)


def test_what_a_run_records_gives_the_same_options_again():
    given = DataOptions.of(
        Path("a.csv"), dictionary=["d.tsv", Path("e.tsv")], pattern={"N": [r"\d+", "a=b"]}, map="X=O", language="de-AT"
    )
    assert given.as_json()["pattern"] == [r"N=\d+", "N=a=b"]
    assert DataOptions.of(**given.as_json()) == given


def test_a_repeatable_option_takes_any_iterable():
    given = DataOptions.of("a", pattern={"A": iter("xy")}, map=iter(["A=B"]), dictionary=iter("d"), trust=iter("d"))
    assert (given.pattern, given.map, given.dictionary, given.trust) == (("A=x", "A=y"), ("A=B",), ("d",), ("d",))


def test_a_value_that_looks_like_json_or_like_a_flag_stays_text():
    assert typed("-", "--dictionary", '["a"]', "--type", "-x").model_dump(include={"input", "dictionary", "type"}) == {
        "input": "-",
        "dictionary": '["a"]',
        "type": "-x",
    }


def test_the_encoder_joins_the_settings_of_that_call_alone():
    settings = {"steps": 2}
    assert TrainOptions.of("a", output="r", encoder="e", settings=settings).settings == {"steps": 2, "encoder": "e"}
    assert TrainOptions.of("a", output="r", encoder="e").settings == {"encoder": "e"}
    assert (settings, TrainOptions.of("a", output="r").settings) == ({"steps": 2}, {})


def test_a_command_refuses_an_option_that_it_has_no_use_for():
    with pytest.raises(WeaktagError, match="Unknown option 'keep_share'"):
        ReviewOptions.of("a.txt", output="work", keep_share=0.5)


def test_a_mistake_names_its_place_and_all_that_would_do():
    with pytest.raises(OptionError) as refused:
        validated(dict[str, list[int | Literal["all"]]], {"layers": [1, "most"]})
    error = pickle.loads(pickle.dumps(refused.value))  # As from a Ray worker.
    assert error.place == ("layers", 1)
    assert str(error) == "layers is 'most'. It should be a valid integer or 'all'."
