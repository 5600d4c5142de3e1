"""Tables and pictures as users bring them: each makes a working netlist with no option."""

from pathlib import Path

import numpy as np
import pandas
import pytest
from PIL import Image

import apnn_hw
from apnn_hw import InputError
from tests.authoring.test_new import write_rows

TABLES = Path(__file__).with_name("tables")
SIX = np.array(
    [[0.92, -0.15], [-0.9, 0.13], [1.08, 0.02], [-1.01, 0.03], [0.93, 0.09], [-0.9, 0.09]]
)


@pytest.fixture
def new(tmp_path):
    """Makes a netlist from a file, a text or rows, and gives it as loaded, with its notes."""

    def make(source, **options):
        if isinstance(source, str):
            (tmp_path / "table.csv").write_text(source, encoding="utf-8")
            source = tmp_path / "table.csv"
        elif isinstance(source, list):
            source = write_rows(tmp_path / "table.csv", source)
        notes = apnn_hw.new(source, tmp_path / "n.toml", **options).notes
        return apnn_hw.load(tmp_path / "n.toml"), "\n".join(notes)

    return make


def accuracy(netlist, source):
    mapped = apnn_hw.map_patterns(netlist, source)
    return apnn_hw.accuracy(apnn_hw.simulate(netlist, mapped.stimuli), mapped.patterns)


def sixty(*columns):
    """Rows of two classes that the first of these columns tells apart."""
    side = np.arange(60) % 2
    made = [side + np.linspace(0, 0.3, 60), *columns, np.array(["a", "b"])[side]]
    return [list(row) for row in zip(*(np.array(c).tolist() for c in made), strict=True)]


@pytest.mark.parametrize(
    ("name", "inputs", "note"),
    [
        ("doubled_tabs.txt", 2, "column 2 holds text"),
        ("missing_values.csv", 2, "gaps in column 'u' (1 in all) are filled"),
        ("name_column.csv", 2, "left out column 0, with names or remarks"),
        ("pandas_header.csv", 2, "column 'target' holds text"),
        ("remark_below.csv", 2, "left out the remarks from line 8 on"),
        ("text_feature.csv", 4, "each category in column 'site' gets a neuron"),
    ],
)
def test_each_untidy_table_gives_the_tidy_one_s_patterns(new, name, inputs, note):
    netlist, notes = new(TABLES / name)
    assert note in notes and netlist.circuit["x"].size == 1 + inputs
    assert netlist.patterns[:6, [1, 2, -1]].tolist() == np.c_[SIX, [-1, 1] * 3].tolist()
    assert (apnn_hw.map_patterns(netlist, TABLES / name).patterns == netlist.patterns).all()
    assert accuracy(netlist, TABLES / name) == 1


@pytest.mark.parametrize("name", ["mixed_units.csv", "numeric_header.csv"])
@pytest.mark.parametrize("hold_out", [1, 20])
def test_unseen_rows_are_classified(new, tmp_path, name, hold_out):
    netlist, _ = new(TABLES / name, hold_out=hold_out)
    assert len(netlist.patterns) == 60 - hold_out and netlist.spec.mapping.classes == [*"abc"]
    assert accuracy(netlist, tmp_path / "n-test.csv") == 1


def test_row_numbers_are_left_out_unless_they_are_clamped_by_name(new, tmp_path):
    netlist, notes = new(TABLES / "row_numbers.csv", hold_out=30)
    assert "left out column 0, with row numbers" in notes
    assert accuracy(netlist, tmp_path / "n-test.csv") < 0.75
    assert new(TABLES / "row_numbers.csv", clamp="0:3")[0].circuit["x"].size == 4


def test_identifying_numbers_are_left_out_but_amounts_are_not(new):
    random, rows = np.random.default_rng(0), sixty()
    serials = random.integers(10**5, 10**6, 60)
    for first, kept in (serials, False), (serials + np.arange(60) % 2 * 10**6, True):
        netlist, _ = new([[number, *row] for number, row in zip(first, rows, strict=True)])
        assert netlist.circuit["x"].size == 2 + kept
    assert "'part_id', with identifying" in new([["u", "part_id", "c"], *sixty(serials)])[1]
    tickets = [f"{'A/' * (n % 4 == 0)}{serial}" for n, serial in enumerate(serials)]
    assert "left out column 1, with names" in new(sixty(tickets))[1]
    assert "row numbers" in new(sixty(random.permutation(60)))[1]
    assert "left out" not in new([[x, x % 3, x * x] for x in range(20)])[1]


@pytest.mark.parametrize("header", ["", "u,v,c\n", "u,v,c,\n", "u,v,c,remark\n"])
@pytest.mark.parametrize("end", ["", ","])
def test_a_column_of_remarks_is_left_out_and_test_rows_need_none(new, tmp_path, header, end):
    rows = [f"{u},{v},{'ab'[n % 2]}" for n, (u, v) in enumerate(SIX)]
    remarked = [row + {1: ",probe slipped", 4: ",again"}.get(n, end) for n, row in enumerate(rows)]
    netlist, notes = new(header + "\n".join(remarked))
    assert "names or remarks" in notes and netlist.patterns[:, 1:3].tolist() == SIX.tolist()
    assert netlist.spec.mapping.names[0] == ("u" if header else "c0")
    (tmp_path / "plain.csv").write_text("\n".join(rows))
    assert accuracy(netlist, tmp_path / "plain.csv") == 1


def test_labels_that_are_nearly_alike_stay_apart(new, tmp_path):
    netlist, _ = new(TABLES / "close_labels.csv", hold_out=3)
    assert netlist.spec.mapping.classes == ["1.1", "1.10", "v"]
    assert accuracy(netlist, tmp_path / "n-test.csv") == 1
    for classes in ["1.1", "1.10"], ["EU", "NA"], ["+", "-"], ["None", "Some"]:
        rows = [[u, v, classes[n % 2]] for n, (u, v) in enumerate(SIX)]
        netlist, _ = new([["u", "v", "c"], *rows], label="c", hold_out=2)
        assert netlist.spec.mapping.classes == classes
        assert accuracy(netlist, tmp_path / "n-test.csv") == 1


def test_a_row_with_no_label_is_left_out(new):
    netlist, notes = new("u,v,c\n1,NA,a\n2,3,NA\n3,1,b\n4,1,?\n5,2,a\n6,2,b\n")
    assert netlist.spec.mapping.classes == ["a", "b"] and len(netlist.patterns) == 4
    assert "left out line 3 and 1 more, with no label" in notes


def test_new_rows_are_filled_and_encoded_as_the_stored_ones_were(new, tmp_path, caplog):
    netlist, _ = new(TABLES / "text_feature.csv")
    more = write_rows(
        tmp_path / "more.csv",
        [
            ("site", "c", "v", "u"),
            ("west", "a", "?", 0.5),
            ("north", "b", 1, -1),
            ("east", "", 0, 0),
        ],
    )
    expected = [[1, 0.5, SIX[:, 1].mean(), 0, 1, -1], [1, -1, 1, 0, 0, 1]]
    assert apnn_hw.map_patterns(netlist, more).patterns[:2] == pytest.approx(np.array(expected))
    assert "'north' is new" in caplog.text and "gaps in column 'v'" in caplog.text
    learned = apnn_hw.learn(netlist.set({"layers.y.ridge": 1}), more, keep=True)
    assert learned.netlist.patterns[6:] == pytest.approx(np.array(expected))
    assert learned.added == [0, 1] and "no label" in caplog.text


def test_a_memory_never_stores_a_made_up_answer(new):
    netlist, notes = new("a,b,c,d\n1,2,3,4\n,1,1,2\n3,1,,1\n2,0,1,1\n", scale="none")
    assert netlist.patterns.tolist() == [[1, 2, 3, 4], [1.5, 1, 1, 2], [2, 0, 1, 1]]
    assert "left out line 4, with a gap in what is to be recalled" in notes


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("u,v,c\n1,2,a\n3,4.O,b\n5,6,a\n", "line 3, column 2: '4.O' is not a number"),
        ('u,v,c\n1,"1,200.5",a\n3,"4,000.5",b\n', "line 2, column 2: '1,200.5' is not a number"),
        ("u,v,c\n1,2,a\n3,b\n5,6,a\n", "line 3: this row has 2 cells"),
        ("c,s,u\na,p,1\nb,q,2\na\nb,p,3\na,q,4\n", "line 4: this row has 1 cell,"),
        ("u,v,c\n1,2,a\n3,inf,b\n5,6,a\n", "line 3, column 2: inf is not a finite"),
    ],
)
def test_a_slip_is_refused_at_its_line(new, text, message):
    with pytest.raises(InputError, match=message):
        new(text)


def test_a_size_line_or_a_row_of_units_hides_no_data_and_no_names(new):
    rows = "1,2.5,0\n2,1,1\n3,0,0\n"
    for top, names in ("3,2,healthy,ill\n", None), ("u,v,c\nV,mA,\n", ["u", "v", "c"]):
        netlist, _ = new(top + rows, label=2)
        assert len(netlist.patterns) == 3 and netlist.spec.mapping.names == names


def test_a_data_frame_gives_what_its_file_does(new):
    frame = pandas.read_csv(TABLES / "text_feature.csv").set_axis([9, 4, 7, 1, 0, 3])
    assert (new(frame)[0].patterns == new(TABLES / "text_feature.csv")[0].patterns).all()


def test_a_dash_for_a_gap_survives_the_test_file(new, tmp_path):
    netlist, _ = new(sixty(["-", 1, 2] * 20), hold_out=30)
    assert accuracy(netlist, tmp_path / "n-test.csv") == 1


def test_units_flags_and_tables_of_words(new, tmp_path):
    netlist, _ = new(
        "mass,price,ok,c\n2 kg,$1.5,TRUE,a\n4 kg,$3,FALSE,b\n1 kg,$2,TRUE,b\n", label="c"
    )
    assert netlist.patterns[:, 1:5].tolist() == [[2, 1.5, 0, 1], [4, 3, 1, 0], [1, 2, 0, 1]]
    with pytest.raises(InputError, match="line 1, column 1: '2 g' is not a number of kg"):
        apnn_hw.map_patterns(netlist, write_rows(tmp_path / "t.csv", [("2 g", 3, "TRUE", "a")]))
    for header in "", "size,shape,class\n":
        netlist, _ = new(
            header + "big,round,yes\nsmall,flat,no\nbig,flat,no\nbig,round,yes\n", label=2
        )
        assert netlist.patterns[:, 1].tolist() == [1, 0, 1, 1]


@pytest.mark.parametrize("how", ["auto", "range", "standard"])
@pytest.mark.parametrize("pair", [(0.3, 0.1 + 0.2), (0, 0.1 + 0.2 - 0.3)])
def test_round_off_is_no_signal_but_femtofarads_are(new, how, pair):
    netlist, _ = new(sixty(pair * 30, [3e-15, 4.7e-15] * 30, np.linspace(0, 900, 60)), scale=how)
    assert np.ptp(netlist.patterns[:, 2:4], axis=0) == pytest.approx([0, 2])


@pytest.mark.parametrize("seed", range(5))
def test_each_class_keeps_a_row_to_learn_from(new, seed):
    netlist, _ = new([*sixty(), [5, "rare"]], hold_out=55, seed=seed, hidden="none")
    assert len(netlist.patterns) == 6 and (netlist.patterns[:, -3:].max(axis=0) == 1).all()


def test_transparent_pictures_are_read_on_white(new):
    netlist, _ = new(TABLES / "transparent", scale="none")
    ink = np.array(Image.open(TABLES / "transparent/across/0.png").convert("RGBA"))[..., 3]
    assert netlist.patterns[0, 1:-1].tolist() == (255 - ink).ravel().tolist() and ink.any()
    assert accuracy(netlist, TABLES / "transparent") == 1


def test_white_is_one_value_at_any_depth(new, tmp_path):
    ramp = np.uint8([[0, 51], [102, 255]])
    for folder in "mixed", "shallow":
        (tmp_path / folder).mkdir()
        Image.fromarray(ramp).save(tmp_path / folder / "a.png")
    Image.fromarray(ramp.T.astype(np.uint16) * 257).save(tmp_path / "mixed/b.png")
    netlist, _ = new(tmp_path / "mixed")
    assert netlist.patterns.tolist() == [[0, 0.2, 0.4, 1], [0, 0.4, 0.2, 1]]
    assert apnn_hw.map_patterns(netlist, tmp_path / "shallow").patterns.tolist() == [
        [0, 0.2, 0.4, 1]
    ]


def test_each_page_of_a_tiff_is_a_pattern(new, tmp_path):
    pages = np.random.default_rng(0).integers(0, 255, (3, 4, 4), np.uint8)
    first, *others = map(Image.fromarray, pages)
    (tmp_path / "scans").mkdir()
    first.save(tmp_path / "scans/stack.tif", save_all=True, append_images=others)
    for source in tmp_path / "scans", tmp_path / "scans/stack.tif":
        assert (new(source, scale="none")[0].patterns == pages.reshape(3, 16)).all()


@pytest.mark.parametrize("index", [(0, 1), (7, 3)])
def test_a_stimulus_that_pandas_wrote_has_a_header_and_an_index(tmp_path, index):
    (tmp_path / "s.csv").write_text(",0,1\n{},1,0\n{},1,1\n".format(*index))
    netlist = apnn_hw.load(Path(__file__).parents[2] / "netlists/xor.toml")
    assert apnn_hw.simulate(netlist, tmp_path / "s.csv").state["x"].tolist() == [[1, 0], [1, 1]]
