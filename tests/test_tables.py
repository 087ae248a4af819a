"""CSV lists, attribute tables and embeddings files."""

import csv
import io
import pickle
import zipfile

import numpy as np
import pytest
from helpers import photo
from hypothesis import given
from hypothesis import strategies as st

from igre import Classifier, DataError
from igre.data.attributes import read_attributes
from igre.data.embeddings import read_embeddings
from igre.data.lists import read_list
from igre.data.tables import as_text, from_text

LISTS = {
    "plain": 'path,label\nsub/a.png,007\nb.png,"milk, sour"\n',
    "semicolons": "path;label\nsub/a.png;007\nb.png;milk, sour\n",
    "tabs": "path\tlabel\nsub/a.png\t007\nb.png\tmilk,\xa0sour\n",
    "Excel": "\ufeffPATH;Label\r\nsub\\a.png;007\r\n;\r\n\r\nb.png;milk, sour\r\n",
    "title": "May, 2; shop 2\n\nFile name;Class;Note\nsub/a.png;007;x\nb.png;milk, sour;\n",
    "padded title": ',Photos,\n,,\n,label,image\n,007,sub/a.png\n,"milk, sour",b.png\n',
    "title and no header": 'Photo\nsub/a.png,007\nb.png,"milk, sour"',
    "no header": 'sub/a.png, 007\nb.png, "milk, sour"',
}


@pytest.fixture
def table(tmp_path):
    (tmp_path / "sub").mkdir()
    for name in ("sub/a.png", "b.png"):
        photo("red").save(tmp_path / name)

    def write(text, encoding="utf-8"):
        (tmp_path / "table.csv").write_bytes(text.encode(encoding))
        return tmp_path / "table.csv"

    return write


@pytest.mark.parametrize("text", LISTS.values(), ids=LISTS)
def test_lists_as_spreadsheets_save_them(table, tmp_path, text):
    images = read_list(table(text))
    assert images.sources == [tmp_path / "sub" / "a.png", tmp_path / "b.png"]
    assert images.labels == ["007", "milk, sour"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("path,label\nb.png,milk, sour\n", "line 2, has 3 cells"),
        ("path,label\nb.png,\n", "line 2, has no label"),
        ("sub/a.png,\nb.png,x\n", "line 1, has no label"),
        ("path,label,class\nb.png,x,y\n", "several columns"),
        ("what,which\nb.png,x\n", "Head those columns"),
        ('path,label\nb.png,"x\nb.png,y\n', "quotation marks"),
        ("path,label\n", "no images"),
        ("", "no table"),
    ],
)
def test_an_ambiguous_list_names_the_cause(table, text, cause):
    with pytest.raises(DataError, match=cause):
        read_list(table(text))


@pytest.mark.parametrize(
    "text",
    [
        "sub/a.png,\nb.png,x",
        "sub/a.png\nb.png",
        "Image\nsub/a.png\nb.png",
        "Photo\npath,label\nsub/a.png\nb.png,x",
    ],
)
def test_a_list_for_prediction_needs_no_labels(table, tmp_path, text):
    sources = read_list(table(text), labelled=False).sources
    assert sources == [tmp_path / "sub" / "a.png", tmp_path / "b.png"]


def test_a_separator_in_a_list_of_paths_names_its_line(table):
    with pytest.raises(DataError, match="line 3, has 2 cells"):
        read_list(table("path\nb.png\nc;d.png"), labelled=False)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_encodings_are_named_and_never_guessed(table, encoding):
    path = table("path,label\nb.png,crème\n", encoding)
    with pytest.raises(DataError, match="--encoding"):
        read_list(path)
    assert read_list(path, encoding).labels == ["crème"]


@pytest.mark.parametrize(
    "text",
    [
        "class,size,legs\n007,1.5,2\nyak,-0.25,4\n",
        "007,1.5,2\nyak,-0.25,4",
        "class,size,legs,Notes\n007,1.5,2,2019\nyak,-0.25,4,\n",
        "class,Bemerkung,size,legs\n007,seen in May,1.5,2\nyak,shaggy,-0.25,4\n",
        "class,size,legs\n007,1.5,2\nyak,-0.25,4,check this\n",
        "007,1.5,2,a spy\nyak,-0.25,4",
        "class,size,legs\n007,1.5,2\nyak,-0.25,4\nTotal,1.25,6\n",
        '"","name","size","legs"\n"1","007",1.5,2\n"2","yak",-0.25,4\n',
        "size,Class,legs\nm,,-\n1.5,007,2\n-0.25,yak,4",
        "\ufeffAnimals;;\r\n\r\nClass;Size;Legs\r\n007;1,5;2\r\n;;\r\nyak;-0,25;4\r\n",
        'name,1,2\n007,"1,5",2\nyak,"-0,25",4\n',
        "\tsize\tlegs\n007\t1,5\t2\nyak\t-2,5E-01\t4\n",
    ],
)
def test_attribute_tables_as_spreadsheets_save_them(table, text):
    rows = read_attributes(table(text)).rows
    assert {name: row.tolist() for name, row in rows.items()} == {
        "007": [1.5, 2],
        "yak": [-0.25, 4],
    }


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("class;a\nx;1,234\ny;7\n", "thousands"),
        ("class,a\nx,1,5\ny,2,5\n", "line 2, has 3 cells"),
        ("class,a,b\nx,1,\ny,2,3\n", "line 2, has 2 cells"),
        ("x,1\ny,2,3\nz,4,5\n", "cells"),
        ("class,a\nx,1\ny,nan\n", "line 3: 'nan' is not"),
        ("class,a\nx,1\nx,2\n", "again"),
        ("class,a,b\nx,1,12 cm\ny,2,9 cm\n", "line 2: '12 cm' is not"),
        ("class,a,flies\nx,1,yes\ny,2,\n", "line 3, has 2 cells"),
        ("class,a,colour\nx,1,red\ny,2,blue\n", "head it 'notes'"),
        ("Variety,450,550\nx,0.1,0.9\ny,0.5,0.2\nz,0.3,0.3\n", "header of numbers"),
        ("Birds, Norway, May\nbird,wing,tail\nx,1,2\n", "line 1 or 2"),
    ],
)
def test_an_ambiguous_attribute_table_names_the_cause(table, text, cause):
    with pytest.raises(DataError, match=cause):
        read_attributes(table(text))


@pytest.mark.parametrize("title", ["", "Beasts, Tibet, May\n", "Beasts, of, Tibet, in, May\n"])
def test_attribute_columns_are_matched_by_name(table, title):
    attributes = read_attributes(table(title + "class,Legs,size\nyak,4,9\n"))
    assert attributes.ordered(["size", "legs"])["yak"].tolist() == [9, 4]
    with pytest.raises(DataError, match="same columns"):
        attributes.ordered(["size", "wings"])


def test_cubs_own_files(tmp_path):
    (tmp_path / "attributes").mkdir()
    (tmp_path / "attributes" / "class_attribute_labels_continuous.txt").write_text(
        "0.0 2.5\n12.125 1\n"
    )
    (tmp_path / "classes.txt").write_text("1 001.Auk\n2 002.Gull\n")
    assert read_attributes(tmp_path).rows["002.Gull"].tolist() == [12.125, 1]


NAMES = st.text("aé日 ,;\t\"'=+-@07", min_size=1, max_size=6).map(str.strip).filter(bool)


@given(
    st.lists(NAMES, min_size=1, max_size=5),
    st.sampled_from(",;\t"),
    st.sampled_from(["\n", "\r\n"]),
)
def test_any_list_that_a_spreadsheet_writes_reads_back(tmp_path_factory, labels, delimiter, ending):
    path = tmp_path_factory.mktemp("list") / "list.csv"
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        rows = [("path", "label"), *((f"{n}.png", label) for n, label in enumerate(labels))]
        csv.writer(file, delimiter=delimiter, lineterminator=ending).writerows(rows)
    assert read_list(path).labels == [from_text(label) for label in labels]


@given(NAMES)
def test_written_cells_are_never_formulas(name):
    assert as_text(name)[0] not in "=+-@"
    assert as_text(name).endswith(name)


@pytest.mark.parametrize("labels", [[7, 10], [7.0, 10.0], ["7", "10"], [b"7", b"10"], [[7], [10]]])
def test_labels_of_any_plain_type(tmp_path, labels):
    np.savez(tmp_path / "x.npz", embeddings=np.eye(2, dtype=np.uint8), labels=labels)
    assert read_embeddings(tmp_path / "x.npz").labels == ["7", "10"]


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_loading_embeddings_runs_no_code(tmp_path):
    trap = Trap(tmp_path / "sprung")
    np.savez(tmp_path / "x.npz", embeddings=np.eye(1), labels=np.array([trap]))
    (tmp_path / "y.npz").write_bytes(pickle.dumps(trap))
    for name in ("x.npz", "y.npz"):
        with pytest.raises(DataError, match="not a usable embeddings file"):
            read_embeddings(tmp_path / name)
    assert not trap.path.exists()


@pytest.mark.parametrize("shape", [(10**6, 1000), (10**9, 10**6)])
def test_a_header_that_claims_huge_sizes_is_refused(tmp_path, shape):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "<f4", "fortran_order": False, "shape": shape}
    )
    with zipfile.ZipFile(tmp_path / "x.npz", "w") as archive:
        archive.writestr("embeddings.npy", header.getvalue())
    with pytest.raises(DataError, match=r"claims|over the limit"):
        read_embeddings(tmp_path / "x.npz")


@pytest.mark.parametrize("labels", [{"a.png": "x", "b.png": "y"}, {"x", "y"}, 3, "xy"])
def test_labels_in_python_must_be_in_order(labels):
    with pytest.raises(DataError, match="in order"):
        Classifier().learn(np.eye(2), labels)
