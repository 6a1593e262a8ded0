import csv
import datetime
import gzip
import io
import json
import logging
import os
import zipfile
from contextlib import suppress
from pathlib import Path

import openpyxl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from weaktag.datasets.formats import delimited
from weaktag.errors import WeaktagError
from weaktag.options import SourceOptions
from weaktag.sources.catalogue import SourceSet
from weaktag.sources.dictionaries import term_tables
from weaktag.sources.dictionaries.dictionary import Dictionary, merged, read_dictionary, write_dictionary

seeded = settings(
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
CLEAN = {"maize": ("CROP",), "rye grass": ("CROP",), "slug": ("PEST",)}
OBO = """format-version: 1.2

[Term]
id: X:1
name: milk yield ! a comment
synonym: "\\"daily\\" milk ! yield" EXACT []
synonym: "milk" BROAD []
exact_synonym: "lactation yield" []
relationship: part_of X:2  X:3
[Term]
id: X:2

name: old trait
is_obsolete: true

[Typedef]
id: part_of
name: part of
"""


@pytest.fixture
def read(tmp_path, caplog):
    caplog.set_level(logging.INFO)

    def read(name, content, **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_dictionary(tmp_path / name, **options).terms

    return read


def workbook(**sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(content := io.BytesIO())
    return content.getvalue()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("d.tsv", "maize\tCROP\nrye grass\tCROP\nslug\tPEST\n"),
        ("d.tsv", "CROP\tmaize\nCROP\trye grass\nPEST\tslug"),
        ("d.TSV", "\ufeff maize \tCROP\t\r\n\t\r\n# pests\r\nrye\u00a0 grass\t\tCROP\r\nslug\tPEST\r\nslug\tPEST\r\n"),
        ("d.tsv", "maize,CROP\nrye grass,CROP\nslug,PEST\n"),
        ("d.txt", "My terms\n\nmaize\tCROP\rrye grass\tCROP\rslug\tPEST"),
        ("d.txt", "term,type\nmaize,CROP\nrye grass,CROP\nslug,PEST\n"),
        ("d.csv", 'Label,Name\n"CROP","maize"\nCROP, "rye\ngrass"\nPEST,slug\n'),
        ("d.csv", "sep=;\nField terms, 2nd list;\n;\nTERM;TYPE\nmaize;CROP\nrye grass;CROP\nTERM;TYPE\nslug;PEST\n"),
        ("d.csv", "Saved:,May\n,,\n,id,entity_type,term,note\n,1,CROP,maize,\n,2,CROP,rye grass\n,3,PEST,slug,wet\n"),
        ("d.csv", "Species,Category\nmaize,CROP\nrye grass,CROP\nslug,PEST\n"),
        ("d.csv", "maize,CROP\nrye grass,CROP\nslug,PEST\nmaize,Crop\nslug,PEST.\n"),
        ("d.csv.gz", gzip.compress(b"maize,CROP\nrye grass,CROP\nslug,PEST\n")),
        ("d.json", '{"CROP": ["maize", "rye grass"], "PEST": ["slug"]}'),
        ("d.json", '{"maize": "CROP", "rye grass": "CROP", "slug": "PEST"}'),
        ("d.json", '{"version": 1, "terms": [["maize", "CROP"], ["rye grass", "CROP"], ["slug", "PEST"]]}'),
        ("d.json", json.dumps([{"Term": term, "Type": name, "id": 1} for term, (name,) in CLEAN.items()], indent=1)),
        (
            "d.jsonl",
            '{"label": "CROP", "pattern": "maize"}\r\n\r\n{"label": "PEST", "pattern": [{"lower": "slug"}]}\r\n'
            '{"label": "CROP", "pattern": [{"ORTH": "rye"}, {"LOWER": {"IN": ["grass"]}}]}',
        ),
        ("d.csv", "term, type, id\nmaize, CROP, 1\nrye grass, CROP\nslug, PEST, 3\n"),
        ("d.csv", "term,type,id\nmaize,CROP,1\nrye grass, CROP,2\nslug,PEST\n"),
        ("d.csv", "term,type,parent\nmaize,CROP,PEST\nrye grass,CROP\nslug,PEST\n"),
        ("d.csv", "label,pattern,type\nCROP,maize,fuzzy\nCROP,rye grass,fuzzy\nPEST,slug,\n"),
        ("d.json", '{"terms": {"CROP": ["maize", "rye grass"]}, "terms": [["slug", "PEST"]]}'),
        ("d.json", '[{"type": "CROP", "terms": ["maize", "rye grass"]}, {"label": "PEST", "patterns": ["slug"]}]'),
        ("d.xlsx", workbook(a=[["List"], [], ["Type", "Term"], *([name, term] for term, (name,) in CLEAN.items())])),
        ("d.xlsx", workbook(CROP=[["maize"], ["rye grass"]], PEST=[["Term"], ["slug"]])),
        ("d.xlsx", workbook(notes=[["Read me"]], a=[[None, term, name] for term, (name,) in CLEAN.items()])),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 10 else "",
)
def test_a_dictionary_reads_the_same_however_it_was_saved(read, name, content):
    assert read(name, content) == CLEAN


@pytest.mark.parametrize("order", [1, -1])
def test_terms_stay_as_typed(read, order):
    terms = ["007", "1984", "NA", "null", "1.50", '5" nail', '"Big" Apple', '"open', "# of eggs", "'s-Gravenhage"]
    for name, separator in (("d.csv", ","), ("d.tsv", "\t")):
        assert set(read(name, "\n".join(separator.join([term, "X"][::order]) for term in terms))) == set(terms)


def test_numbers_in_json_and_excel_stay_as_shown(read):
    assert set(read("d.json", '{"X": [1984, 1.50]}')) == {"1984", "1.50"}
    book = openpyxl.load_workbook(io.BytesIO(workbook(a=[[7, "X"], [1984, "X"], [True, "X"]])))
    book["a"]["A1"].number_format = "000"
    book.save(content := io.BytesIO())
    assert set(read("d.xlsx", content.getvalue())) == {"007", "1984", "TRUE"}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("d.tsv", "Amazon\tORG\nAmazon\tLOC\n"),
        ("d.tsv", "LOC\tAmazon\nORG\tAmazon\n"),
        ("d.json", '{"Amazon": "ORG", "Amazon": "LOC"}'),
        ("d.json", '{"Amazon": ["ORG", "LOC"]}'),
    ],
)
def test_a_term_keeps_each_of_its_types(read, name, content):
    assert read(name, content) == {"Amazon": ("LOC", "ORG")}


def test_a_term_that_looks_like_a_header_is_kept(read):
    assert set(read("d.tsv", "word\tTAG\nverb\tTAG\n")) == {"word", "verb"}
    assert set(read("d.csv", "word, CROP\nmaize, CROP\n")) == {"word", "maize"}
    assert set(read("d.tsv", "Oslo\tLOC\nname\tTAG\nBergen\tLOC\n")) == {"Oslo", "name", "Bergen"}


def test_a_header_in_other_words_is_pointed_out(read, caplog):
    read("d.csv", "Begriff;Art\n" + "".join(f"Ort {n};LOC\n" for n in range(9)))
    assert "only 'Begriff' has the type 'Art'" in caplog.text


def test_a_doubtful_order_of_columns_is_pointed_out(read, caplog):
    assert read("d.tsv", "maize\tcrop\n") == {"maize": ("crop",)}
    assert "read 'maize' as a term and 'crop' as its type" in caplog.text


def test_a_plain_list_takes_its_type_from_the_option_or_the_files_name(read, caplog):
    content = "aspirin\n1,2-DMH\nAnemia, Hemolytic\n"
    assert read("DRUG.txt", content) == dict.fromkeys(content.splitlines(), ("DRUG",))
    assert "--type" in caplog.text
    assert read("d.csv", "id,Name\n1,aspirin\n", label="DRUG") == {"aspirin": ("DRUG",)}
    assert read("d.json", '["aspirin"]', label="DRUG") == {"aspirin": ("DRUG",)}


def test_a_folder_has_a_list_for_each_type(tmp_path, caplog):
    (tmp_path / "CROP.txt").write_bytes(b"\xef\xbb\xbfmaize\r\n\r\nrye grass")
    (tmp_path / "PEST.TXT.gz").write_bytes(gzip.compress(b"slug\n"))
    for name in ("README.txt", "._CROP.txt", "notes.pdf"):
        (tmp_path / name).write_text("not terms")
    assert read_dictionary(tmp_path).terms == CLEAN
    assert "notes.pdf: skipped" in caplog.text


def test_an_ontology_gives_names_and_exact_synonyms_of_current_terms(read):
    terms = read("x.obo", OBO, label="TRAIT")
    assert terms == dict.fromkeys(["milk yield", '"daily" milk ! yield', "lactation yield"], ("TRAIT",))


def test_spacy_patterns_that_spell_no_term_are_counted(read, caplog):
    patterns = [[{"LOWER": "rye"}], [{"POS": "NOUN"}], [{"LOWER": "a", "OP": "?"}], [{"TEXT": {"REGEX": "a+"}}]]
    assert read("d.jsonl", "\n".join(json.dumps({"label": "X", "pattern": p}) for p in patterns)) == {"rye": ("X",)}
    assert "entry 2: skipped, as only ORTH" in caplog.text
    assert "(2 rows in all)" in caplog.text


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("d.tsv", "\n\n", "holds no terms"),
        ("d.tsv", "term\ttype\n", "holds no terms"),
        ("d.tsv", "Oslo\tLOC\nBergen\nRome\tLOC\n", "line 2: the term 'Bergen' has no type"),
        ("d.tsv", "Oslo LOC\nNew York LOC\n", "Put a tab between term and type"),
        ("d.txt", "Oslo,city\nRome,city\n", "Put a tab between term and type"),
        ("d.tsv", "Oslo\tLOC\t3\n", "line 1: found 3 cells.*names the columns"),
        ("d.tsv", "CROP\tmaize\n", "could be the type"),
        ("d.tsv", "".join(f"drug {n}\tD{n}\n" for n in range(99)), "ids or counts.*--type"),
        ("d.tsv", "Oslo\t12\nRome\t7\n", "ids or counts"),
        ("d.csv", '"Big,X\nApple",X\n', "line 1: a quote"),
        ("d.csv", "term,type\nAnemia, Hemolytic,X\n", "line 2: found 3 cells.*double quotes"),
        ("d.csv", "Bergen\nOslo,LOC\nRome\n", "line 2: found 2 cells.*first row 'term'"),
        ("d.tsv", "aspirin\tD001241\n", "ids or counts.*--type"),
        ("d.tsv", "aspirin\tD001241\nASA\tD001241\nEcotrin\tD001241\n", "ids or counts"),
        ("d.tsv", "Oslo\tQ585\nNew York\tQ60\n", "ids or counts"),
        ("d.csv", "BRCA1,HGNC:5\n", "ids or counts"),
        ("d.tsv", "D001241\taspirin\nD003061\tcodeine\n", "'D001241' look like ids"),
        ("d.tsv", "3143244\tOslo\n3936456\tLima\n", "'3143244' look like ids"),
        ("d.json", '{"aspirin": "D001241"}', "ids or counts"),
        ("d.json", '{"D001241": ["aspirin", "ASA"]}', "ids or counts"),
        ("d.json", json.dumps({f"Q{n}": [f"town {n}"] for n in range(99)}), "ids or counts"),
        ("d.csv", "term,type,id\nParis, Texas,LOC\n", "line 2: the term seems to be 'Paris, Texas'.*double quotes"),
        ("d.csv", "term,type,id\nParis, Texas,town\n", "line 2: the term seems"),
        ("d.csv", "term,type,id\nOslo,town,1\nParis,Texas,town\n", "line 3: the term seems"),
        ("d.csv", "term,type,note\nOslo,TOWN\nParis,Texas,TOWN\n", "line 3: the term seems"),
        ("d.csv", "term,type,id\n2,4-D,herbicide\n", "line 2: the term seems"),
        ("d.csv", "type,term,id\nLOC,Paris, Texas\n", "line 2: the term seems"),
        ("d.csv", "term,type,Term\nOslo,LOC,Lima\n", "'term' stands twice"),
        ("d.json", '{"term": "Oslo", "type": "LOC", "term": "Lima"}', "'term' stands twice"),
        ("d.json", '[{"term": "Oslo", "type": "LOC", "type": "ORG"}]', "'type' stands twice"),
        ("d.json", '{"label": "X", "pattern": [{"TEXT": {"REGEX": "a"}, "TEXT": "b"}]}', "'TEXT' stands twice"),
        ("d.json", '{"term": "a", "type": "X", "aliases": [{"name": "b"}]}', "aliases are neither"),
        ("d.csv", "term,type,regex\n[1],X,tokens\n", "holds no terms"),
        ("d.csv", "term,count\nOslo,3\n", "no column of types"),
        ("d.csv", "term,type\n#NAME?,X\n", "line 2: a spreadsheet has turned"),
        ("d.csv", "Zürich,LOC".encode("cp1252"), "UTF-8"),
        ("d.csv", "Oslo,LOC".encode("utf-16"), "UTF-8"),
        ("d.xlsx", workbook(a=[["TP53", "GENE"], [datetime.date(2020, 3, 1), "GENE"]]), "'a', row 2: .*a date"),
        ("d.xlsx", "Oslo,LOC", "not a readable Excel workbook"),
        ("d.xls", "", "Save it as"),
        ("d.json", '{"X": ["a",\n}', "line 2: this is not valid JSON"),
        ("d.jsonl", '{"pattern": "a"}\n{"pattern": "b", "label": "X"}', "entry 1: the term 'a' has no type"),
        ("d.csv", "type,count\nLOC,3\n", "no column of terms"),
        ("d.json", '[{"type": "X", "regex": ["a+", "b+"]}, ["c", "X"]]', "entry 1: found no term"),
        ("d.json", '[{"id": 3}]', "entry 1: found no term"),
        ("d.json", '{"X": ["\\ud800"]}', "not text"),
        ("d.json", "[" * 100_000, "nested too deeply"),
        ("d.obo", "[Term]\nname milk\n", "line 2: .* is not an OBO line"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_a_file_that_cannot_be_read_safely_is_refused_with_the_cause(read, name, content, message):
    with pytest.raises(WeaktagError, match=f"{name}.*{message}"):
        read(name, content)


def test_a_missing_file_or_an_address_is_refused(tmp_path):
    for source in (tmp_path / "none.tsv", "http://127.0.0.1:9/x.obo"):
        with pytest.raises(WeaktagError, match="does not exist"):
            read_dictionary(source)


def test_sizes_are_limited(read, monkeypatch, caplog):
    assert set(read("d.tsv", f"Oslo\tLOC\n{'a' * 1001}\tLOC\n")) == {"Oslo"}
    assert "line 2: skipped, as the term is longer" in caplog.text
    monkeypatch.setattr(term_tables, "MAX_LINES", 10)
    with pytest.raises(WeaktagError, match="more than 10 lines"):
        read("d.tsv", "\n" * 11)
    monkeypatch.setattr(delimited, "MAX_WORKBOOK", 100_000)
    with zipfile.ZipFile(content := io.BytesIO(workbook(a=[["Oslo", "LOC"]])), "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("padding", bytes(100_000))
    with pytest.raises(WeaktagError, match="unpacks to more than"):
        read("d.xlsx", content.getvalue())


def test_written_cells_are_never_formulas_and_removed_rows_are_counted(tmp_path, caplog):
    terms = ["=SUM(A1)", "+ve", "-ase", "@home", "'=x", "007"]
    rows = [{"term": term, "type": "X", "action": "add", "count": -1, "example": f"\t{term}\nhere"} for term in terms]
    write_dictionary([*rows, {"term": "the", "type": "X", "action": "Remove"}], path := tmp_path / "d.csv")
    header, *written = csv.reader(path.read_text(encoding="utf-8-sig").splitlines())
    assert header == ["term", "type", "action", "count", "example"]
    assert not any(row[column].startswith(tuple("=+-@\t")) for row in written for column in (0, 4))
    assert written[5][:4] == ["'007", "X", "add", "-1"]
    assert set(read_dictionary(path).terms) == set(terms)
    assert "'remove' (1 row in all)" in caplog.text


def test_samples_are_seeded_and_nested_and_the_digest_ignores_order():
    pairs = [(f"term {n}", "X") for n in range(100)]
    whole = Dictionary.of(pairs)
    assert whole.digest == Dictionary.of(pairs[::-1]).digest != Dictionary.of([*pairs, ("term 0", "Y")]).digest
    assert len(whole.sample(0.2, 1).terms) == 20
    assert whole.sample(0.2, 1).terms.keys() < whole.sample(0.5, 1).terms.keys()
    assert whole.sample(0.2, 1).terms != whole.sample(0.2, 2).terms


cells = st.text("ab07é北 ,;|\"'=+-@#\\", min_size=1, max_size=6).map(lambda text: " ".join(text.split())).filter(bool)


@pytest.mark.parametrize("suffix", [".csv", ".tsv"])
@seeded
@given(pairs=st.lists(st.tuples(cells, st.sampled_from(["X", "R&D", "a, b", "=y"])), min_size=1), note=cells)
def test_a_written_dictionary_reads_back_the_same(tmp_path, suffix, pairs, note):
    write_dictionary([{"term": term, "type": name, "note": note} for term, name in pairs], tmp_path / f"d{suffix}")
    assert read_dictionary(tmp_path / f"d{suffix}").terms == Dictionary.of(pairs).terms


SAMPLES = {
    "d.csv": b'Title\nterm,type,action\n"a, b",X,add\nc,Y,remove\n',
    "d.txt": b"a\tX\nb\tX\nc\tY\n",
    "d.tsv.gz": gzip.compress(b"a\tX\nb\tX\n", mtime=0),
    "d.json": b'{"X": ["a", 1, ["b", "Y"], {"term": "c", "type": "Y"}], "Y": "d"}',
    "d.jsonl": b'{"label": "X", "pattern": [{"LOWER": {"IN": ["a"]}}]}\n{"label": "X", "pattern": "b"}\n',
    "d.obo": OBO.encode(),
    "d.xlsx": workbook(a=[["a", "X"], ["b", "X"]]),
}
damage = st.tuples(
    st.floats(0, 1), st.integers(0, 8), st.sampled_from([b"", *(bytes([b]) for b in b'\0\xff\n\t",:[{')])
)


@pytest.mark.parametrize("name", SAMPLES)
@seeded
@given(edits=st.lists(damage, min_size=1, max_size=3))
def test_a_damaged_file_gives_terms_or_a_clear_error(read, name, edits):
    content = SAMPLES[name]
    for place, length, inserted in edits:
        start = int(place * len(content))
        content = content[:start] + inserted + content[start + length :]
    with suppress(WeaktagError):
        assert all(term and all(types) for term, types in read(name, content).items())


@pytest.mark.skipif("WEAKTAG_MIRROR" not in os.environ, reason="real dictionaries are read through WEAKTAG_MIRROR")
@pytest.mark.parametrize(
    ("path", "term", "label"),
    [
        ("shangjingbo1226/AutoNER/data/BC5CDR/dict_core.txt", "1,2-DMH", "Chemical"),
        ("explosion/projects/tutorials/ner_drugs/assets/drugs_patterns.jsonl", "methadone", "DRUG"),
        ("AnimalGenome/livestock-product-trait-ontology/current_release/lpt.obo", "egg yolk color", "lpt"),
    ],
)
def test_published_dictionaries_are_read(path, term, label):
    assert read_dictionary(Path(os.environ["WEAKTAG_MIRROR"]) / path).terms[term] == (label,)


def test_several_dictionaries_are_read_as_one(tmp_path):
    paths = [tmp_path / "a.tsv", tmp_path / "ORG.txt", tmp_path / "b.tsv"]
    for path, content in zip(paths, ["Oslo\tLOC\nAmazon\tLOC\n", "Amazon\n", "Bergen\tLoc\n"], strict=True):
        path.write_text(content)

    def read(paths):
        return merged({str(path): read_dictionary(path) for path in paths})

    assert read(paths).terms == {"Oslo": ("LOC",), "Amazon": ("LOC", "ORG"), "Bergen": ("LOC",)}
    assert read(paths[::-1]).digest == read(paths).digest
    paths[2].write_text("\n")
    with pytest.raises(WeaktagError, match=r"b\.tsv holds no terms"):
        read(paths)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.tsv", "term\ttype\nslug\tPEST\n"),
        ("a.jsonl", '{"term": "slug", "type": "PEST"}\n'),
        ("a.ndjson", '{"term": "slug", "type": "PEST"}\n'),
    ],
)
def test_dictionaries_with_byte_order_marks_can_be_joined(tmp_path, name, content):
    (tmp_path / name).write_text(f"\ufeff{content}" * 2, "utf-8")
    assert read_dictionary(tmp_path / name).terms == {"slug": ("PEST",)}


def test_an_expression_beside_a_term_is_not_lost_in_silence(tmp_path):
    (tmp_path / "a.csv").write_text("term,type,regex\nslug,PEST,false\ndose,DOSE,\\d+ mg\n")
    with pytest.raises(WeaktagError, match="line 3: it has both the term 'dose' and the expression"):
        read_dictionary(tmp_path / "a.csv")


def test_an_empty_name_does_not_mean_the_current_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("notes.txt").write_text("in Oslo\n")
    with pytest.raises(WeaktagError, match="--dictionary is empty"):
        read_dictionary("")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("d.json", '{"name": "infarct", "aliases": ["heart attack", "MI"], "type": "X", "id": "D1"}'),
        (
            "d.jsonl",
            '{"concept_id": "D1", "canonical_name": "MI", "aliases": ["heart attack", "infarct"], "types": ["X"]}',
        ),
        ("d.json", '[{"term": "infarct", "synonyms": "heart attack; MI", "type": "X", "id": "D1"}]'),
        ("d.csv", "term,type,Synonyms,id\ninfarct,X,heart attack|MI,D1\n"),
        ("d.tsv", "term\ttype\taliases\tid\ninfarct\tX\t['heart attack', 'MI']\tD1\n"),
    ],
)
def test_aliases_are_terms_with_the_same_type_and_id(read, tmp_path, name, content):
    assert read(name, content) == dict.fromkeys(["infarct", "heart attack", "MI"], ("X",))
    assert read_dictionary(tmp_path / name).ids == dict.fromkeys(["infarct", "heart attack", "MI"], "D1")


def test_a_patterns_label_is_its_type_and_its_type_says_how_it_matches(read, tmp_path):
    rows = [{"label": "CITY", "pattern": it, "type": way} for it, way in (("Oslo", "fuzzy"), ("L.ma", "regex"))]
    assert read("d.jsonl", "\n".join(map(json.dumps, rows))) == {"Oslo": ("CITY",)}
    assert [(it.expression, it.label) for it in read_dictionary(tmp_path / "d.jsonl").patterns] == [("L.ma", "CITY")]
    assert read("d.json", '{"name": "oslo", "label": "Oslo city", "type": "CITY"}') == {"oslo": ("CITY",)}


@pytest.mark.parametrize("name", ["X.csv", "X.tsv", "X.txt"])
@pytest.mark.parametrize(
    "terms",
    [["2,4-D"], ["2,4-D", "atrazine"], ["urea", "2,4,5-T", "N,N-dimethylformamide"], ["gout", "Anemia, Hemolytic"]],
)
def test_a_comma_in_a_single_column_is_part_of_the_term(read, name, terms):
    assert read(name, "\n".join(terms)) == dict.fromkeys(terms, ("X",))


def test_a_chemicals_comma_hides_neither_a_type_nor_an_alias(read):
    assert read("d.csv", '"2,4-D",herbicide\n') == {"2,4-D": ("herbicide",)}
    assert set(read("d.csv", 'term,type,alias\nWeedone,herbicide,"2,4-D"\n')) == {"Weedone", "2,4-D"}
    with pytest.raises(WeaktagError, match="found 3 cells"):
        read("d.csv", "2,4-D,herbicide\n")


def test_a_header_of_one_cell_makes_each_line_one_term(read):
    assert set(read("X.csv", "term\nsalt,iodised\nfat,animal\n")) == {"salt,iodised", "fat,animal"}


def test_with_the_option_type_a_column_of_ids_gives_ids(read, tmp_path):
    for name, content in (("d.tsv", "aspirin\tD001241\n"), ("d.json", '{"D001241": ["aspirin"]}')):
        assert read(name, content, label="DRUG") == {"aspirin": ("DRUG",)}
        assert read_dictionary(tmp_path / name, label="DRUG").ids == {"aspirin": "D001241"}


def test_codes_are_types_if_terms_share_them_or_a_header_says_so(read):
    assert read("d.tsv", "p53\tprotein\nB12\tvitamin\n")["p53"] == ("protein",)
    assert read("d.tsv", "gout\tT047\nflu\tT047\n")["gout"] == ("T047",)
    assert read("d.tsv", "term\ttype\naspirin\tD001241\n") == {"aspirin": ("D001241",)}


@pytest.mark.parametrize("name", ["T047", "<b>", "3D", "#tag"])
def test_terms_by_type_are_read_whatever_the_type_is_called(read, name):
    assert read("d.json", json.dumps({name: ["gout"]})) == {"gout": (name,)}


def test_a_dictionarys_patterns_are_written_and_read_back(read, tmp_path):
    rows = [{"label": "A", "regex": "a  +"}, {"label": "B", "pattern": [{"TEXT": {"REGEX": "^b  ?"}}], "id": "1"}]
    read("d.json", json.dumps(rows))
    first = read_dictionary(tmp_path / "d.json")
    write_dictionary(first.pattern_rows(), tmp_path / "d.tsv")
    assert read_dictionary(tmp_path / "d.tsv").digest == first.digest


def test_entries_in_memory_are_one_dictionary_and_whole_numbers_stay_whole():
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame({"term": ["Oslo", "Lima"], "type": "LOC", "id": [3143244, None]})
    for terms in (frame, frame.to_dict("records")):
        assert SourceSet(SourceOptions.of(dictionary=terms)).dictionary.ids == {"Oslo": "3143244"}
    assert len(SourceSet(SourceOptions.of(dictionary=[{"label": "LOC", "pattern": f"T{n}"} for n in range(9)]))) == 1
