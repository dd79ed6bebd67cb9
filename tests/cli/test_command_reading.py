"""Files as people save them give the clean table, or a message that names the cause."""

import gzip
import re

import numpy as np
import pandas as pd
import pytest
from command_cases import assert_reads_as, customers, read

from lrtc.datasets import load_watermelon

TABLE = customers()
CLEAN = TABLE.to_csv(index=False, lineterminator="\n")
LINES = CLEAN.splitlines(keepends=True)


def as_text(table=TABLE, **options):
    return table.to_csv(**{"index": False, "lineterminator": "\n"} | options)


def with_cell(column, row, cell, table=TABLE):
    changed = table.astype({column: object})
    changed.loc[row, column] = cell
    return changed


def with_incomes(change):
    return TABLE.assign(income=[change(f"{x:,.2f}") for x in TABLE["income"]])


@pytest.fixture
def save(tmp_path):
    def save(content, name="data.csv"):
        content = as_text(content) if isinstance(content, pd.DataFrame) else content
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return save


RUSSIAN = ["Москва и Тверская область", "Республика Татарстан", "Нижний Новгород и Пермь"]
SUMS = TABLE[["age", "income", "rate"]].sum()
SAME = {
    "clean": CLEAN,
    "semicolons": as_text(sep=";"),
    "tabs": as_text(sep="\t"),
    "bars": as_text(sep="|"),
    "spaces": as_text(sep=" ", na_rep="NA"),
    "aligned": as_text(sep=";", na_rep="NA", quoting=1).replace(";", "    "),
    "markdown": "".join(
        f"| {line.strip().replace(',', ' | ')} |\n"
        for line in [LINES[0], ",".join(["---"] * 6), *LINES[1:]]
    ),
    "decimal commas": as_text(sep=";", decimal=","),
    "quoted decimal commas": as_text(decimal=","),
    "thousands commas": with_incomes(str),
    "currency": with_incomes("${}".format),
    "thousands points": as_text(
        with_incomes(lambda x: x.translate(str.maketrans(",.", ".,"))), sep=";", decimal=","
    ),
    "thousands spaces": with_incomes(lambda x: x.replace(",", "\u202f")),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": as_text(sep="\t", lineterminator="\r\n").encode("utf-16"),
    "windows-1252": CLEAN.encode("cp1252"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "title": "Customers, by branch\n\n" + CLEAN,
    "padded title": "Customers,,,,,\n,,,,,\n" + CLEAN,
    "two-line title": '"Customers\nby branch",,,,,\n' + CLEAN,
    "long preamble": "# A line of notes\n" * 65 + CLEAN,
    "sep line": "sep=;\n" + as_text(sep=";"),
    "empty rows": "".join([*LINES[:5], "\n  \n,,,,,\n , ,,,,\n", *LINES[5:], "\n\n,,\n"]),
    "blank units": "".join([LINES[0], "-,-,,,,\n", *LINES[1:]]),
    "totals": CLEAN + "Total,1800000,30,,,\n",
    "footer": CLEAN + "\nTotal lent: 12,345\nSource: our books,,,,,\n(60 rows)\n",
    "source": CLEAN + "Source:,the bank,,,,\n",
    "sums": CLEAN + f"{SUMS['age']},{SUMS['income']:.0f},,,Totaal,\n",
    "sums and more": CLEAN
    + f',"{SUMS["income"]:,.2f}",{SUMS["rate"] / 53:.3f},,,All\n9,9,,,Max,\n',
    "means": CLEAN + f"{SUMS['age'] / 60:.1f},{SUMS['income'] / 60:.0f},,,Average,\n",
    "sums with decimal commas": as_text(sep=";", decimal=",")
    + f";{SUMS['income']:.2f};;;Alle;\n".replace(".", ","),
    "heading of a second part": "".join(
        [*LINES[:9], "Loans outside our credit policy\n", *LINES[9:]]
    ),
    "full-width commas": CLEAN.replace(",", "，"),
    "notes beside": CLEAN.replace("\n", ",,\n").replace("yes,,\n", "yes,,7\n", 20),
    "single quotes": as_text(quoting=2, quotechar="'").replace("''", ""),
    "spaces and a tab": as_text(sep=";", na_rep="NA", quoting=2)
    .replace(';"', '\t"')
    .replace(";", "  "),
    "full-width digits": CLEAN.replace("\n7", "\n７").replace("\n3", "\n３"),
    "padded": CLEAN.replace(",", " , "),
    "padded and quoted": as_text(quoting=1).replace(",", ", "),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator on data": LINES[0] + "".join(LINES[1:]).replace("\n", ",\n"),
    "pandas index": as_text(index=True),
    "R row names": as_text(TABLE.set_axis(range(1, 61)), index=True, index_label=False),
    "id": TABLE.assign(id=range(500, 560))[["id", *TABLE]],
    "row numbers": TABLE.assign(n=range(1, 61))[["n", *TABLE]],
    "customer id": TABLE.assign(CustomerID=np.arange(60) * 7)[["CustomerID", *TABLE]],
    "names": TABLE.assign(name=[f"n{i}" for i in range(60)])[["name", *TABLE]],
    "split accents": CLEAN.replace("ü", "u\u0308", 3),
    "letter case": CLEAN.replace("New York", "NEW\xa0YORK", 2).replace("yes", "Yes", 2),
    **{f"missing as {word}": as_text(na_rep=word) for word in ["NA", "n/a", "?", "-", "#N/A"]},
}


@pytest.mark.parametrize("name", SAME)
def test_reads_as_the_clean_file(save, name):
    assert_reads_as(save(SAME[name]), TABLE)


@pytest.mark.parametrize("encoding", ["gbk", "utf-8", "utf-16"])
def test_chinese_with_a_mangled_id(save, encoding):
    table = pd.concat(load_watermelon(), axis=1)
    numbered = table.set_axis(range(101, 118)).rename_axis("?编号")
    assert_reads_as(save(as_text(numbered, index=True).encode(encoding)), table)


@pytest.mark.parametrize(
    ("encoding", "cities"),
    [
        ("cp1252", ["£5 zone", "Málaga", "Größe"]),
        ("cp1252", ["Forlì Cantù Città", "São João Simões", "Nîmes Sète Köln Peña"]),
        ("gbk", ["客户编号", "贷款金额逾期", "正常本科硕士"]),
    ],
)
def test_code_pages(save, encoding, cities):
    table = TABLE.assign(city=cities * 20)
    assert_reads_as(save(as_text(table).encode(encoding)), table)


@pytest.mark.parametrize(
    ("encoding", "title", "name"),
    [
        ("cp1252", "Prêts d’hiver\n", "city"),
        ("cp1252", "", "lieu d’achat"),
        ("cp1252", "", "Bürgermeister"),
        ("gb18030", "", "客户编码"),
        ("utf-8", "", "Ação"),
        ("utf-16", "", "客户编码"),
    ],
)
def test_one_foreign_word_shows_the_encoding_which_is_named(save, capsys, encoding, title, name):
    table = TABLE.assign(city=["a", "b"] * 30).rename(columns={"city": name})
    assert_reads_as(save((title + as_text(table, sep=";")).encode(encoding)), table)
    assert encoding in capsys.readouterr().out


def test_other_code_pages_need_the_option(save):
    table = TABLE.assign(city=RUSSIAN * 20)
    path = save(as_text(table).encode("cp1251"))
    with pytest.raises(ValueError, match=r"--encoding.*cp1251"):
        read(path)
    assert_reads_as(path, table, "--encoding", "cp1251")


@pytest.mark.parametrize("band", ["3+", ">2", "3 or more", "3-5", "over 2", "3个以上"])
@pytest.mark.parametrize("n_rows", [1, 6])
def test_counts_with_an_open_end_are_levels(save, band, n_rows):
    table = TABLE.assign(city=[*np.resize(["0", "1", "2"], 60 - n_rows), *[band] * n_rows])
    assert_reads_as(save(table), table)


def test_a_letter_across_the_end_of_the_sample(save):
    start = "x,kind,y\n" + "1.5,plain,a\n2.5,other,b\n" * 8_000 + "3.5,"
    cell = "f" * (199_999 - len(start)) + "é"
    assert read(save(f"{start}{cell},a\n")).X["kind"].iloc[-1] == cell


def test_a_long_cell(save):
    table = with_cell("city", 5, "x" * 200_000)
    assert_reads_as(save(table), table)


def test_names_that_are_one_short(save):
    table = TABLE[["city", "age", "churn"]]
    text = ";;; a note\nage,churn\n\n" + as_text(table, header=False)
    assert_reads_as(save(text), table.rename(columns={"city": "column 1"}))


def test_an_open_quote_is_no_footer(save):
    with pytest.raises(ValueError, match="Row 61 has a quote"):
        read(save("city,a,y\n" + "b,1,u\n" * 59 + '"New York,1,u\nb,2,v\n'))


def test_the_footer_is_named_and_can_be_kept(save, capsys):
    path = save("kind,y\n" + "a,u\nb,v\n" * 9 + "Total,v\n")
    assert len(read(path).y) == 18
    assert "footer in row 20 ('Total'; --skip-footer 0" in capsys.readouterr().out
    assert len(read(path, "--skip-footer", "0").y) == 19


@pytest.mark.parametrize("size", [3_000, 1 << 21])
def test_sums_are_found_below_more_rows_than_are_held(save, monkeypatch, capsys, size):
    monkeypatch.setattr("lrtc._cli.files.text_files._BLOCK_CHARACTERS", (size, size))
    table = customers(1500)
    sums = f"{table['age'].sum()},{table['income'].sum()},,,,\n"
    read(save(as_text(table) + sums))
    assert "the footer in row 1502" in capsys.readouterr().out
    one_far_number = "50,999999999,,7,New York,no\n"
    assert len(read(save(as_text(table) + one_far_number)).y) == 1501


@pytest.mark.parametrize("seed", range(40))
def test_rows_of_data_do_not_pass_for_sums(save, seed):
    """Small counts, row numbers, and heavy tails in rising order come closest."""
    rng = np.random.default_rng(seed)
    n_rows = rng.integers(3, 30)
    columns = {
        "count": rng.poisson(0.3, n_rows),
        "step": np.arange(1, n_rows + 1),
        "size": np.sort(rng.pareto(0.5, n_rows)).round(1),
    }
    names = rng.permutation(list(columns))[: 1 + seed % 3]
    table = pd.DataFrame({name: columns[name] for name in names})
    assert (
        len(read(save(table.assign(y=np.resize([0, 1] if seed % 2 else ["u", "v"], n_rows)))).y)
        == n_rows
    )


@pytest.mark.parametrize(
    "rows",
    [
        [(20, 10), (31, 20), (42, 30), (53, 15), (64, 25), (35, 100), (46, 40)],  # a chance sum
        [(a, b) for a in (1, 2, 4, 7, 11) for b in (1, 2, 4, 7, 11)] + [(5, 5)],  # a centre point
    ],
)
def test_a_complete_row_is_no_footer_unless_all_its_numbers_are_sums(save, rows):
    table = pd.DataFrame(rows, columns=["a", "b"]).assign(y=np.resize(["u", "v"], len(rows)))
    assert len(read(save(table)).y) == len(rows)
    assert len(read(save(table[["a", "b"]])).y) == len(rows)


def test_a_long_word_in_the_last_row(save):
    table = TABLE[:8].assign(gene=["ACGT" * 50_000 + str(i % 2) for i in range(8)])
    assert len(read(save(table[["gene", "age", "churn"]])).y) == 8


def test_doubled_tabs_between_bare_numbers(save):
    table = TABLE[["age", "income", "churn"]]
    assert_reads_as(save(as_text(table, sep="\t").replace("\tyes", "\t\tyes")), table)


def test_amounts_in_the_first_row_are_no_names(save):
    with pytest.raises(ValueError, match="--header-row 0"):
        read(save("".join(f"${age},{age / 7:.1f}%,no\n" for age in range(20, 50))))


@pytest.mark.parametrize(
    "name", ["customerid", "ID_CLIENT", "Customer No", "patient_nbr", "USUBJID", "客户号"]
)
def test_other_names_for_an_id_that_repeats(save, name):
    table = TABLE.assign(**{name: np.arange(60) // 2, "paid": np.arange(60) // 2})
    data = read(save(table), "--target", "churn")
    assert list(data.X) == [*TABLE.columns[:-1], "paid"]
    assert len(set(data.groups)) == 30


def test_brackets_are_negative(save):
    cells = [f"(${x:,.2f})" if x < 30_000 else f"${x:,.2f}" for x in TABLE["income"]]
    signed = TABLE["income"].where(TABLE["income"] >= 30_000, -TABLE["income"])
    assert_reads_as(save(TABLE.assign(income=cells)), TABLE.assign(income=signed))


@pytest.mark.parametrize("cells", [["36 months", "60 months"], ["(1,5)", "(5,10)"]])
def test_a_few_amounts_or_intervals_are_levels(save, cells):
    table = TABLE.assign(city=cells * 30)
    assert_reads_as(save(table), table)


def test_an_id_that_repeats_groups_the_rows(save):
    ids = np.random.default_rng(0).permutation(60) // 3
    table = TABLE.assign(customer_id=ids, store_id=ids % 3)[["customer_id", "store_id", *TABLE]]
    data = read(save(table))
    assert list(data.X) == ["store_id", *TABLE.columns[:-1]]
    np.testing.assert_array_equal(data.groups, ids)
    assert read(save(table), "--keep", "customer_id").groups is None


def test_full_width_levels_are_merged(save):
    assert_reads_as(save(CLEAN.replace("New", "Ｎｅｗ", 3)), TABLE)


def test_compressed_text(save):
    assert_reads_as(save(gzip.compress(CLEAN.encode()), "data.csv.gz"), TABLE)


def test_parquet_keeps_its_types(tmp_path):
    table = TABLE.assign(branch=TABLE["branch"].replace("007", "8"))
    dated = table.assign(day=pd.date_range("2024-01-01", periods=60))[["day", *table]]
    dated.set_axis(np.arange(60) ** 2).to_parquet(tmp_path / "data.parquet")
    assert_reads_as(tmp_path / "data.parquet", table)


def test_workbook_with_notes_and_an_offset_table(tmp_path):
    pytest.importorskip("openpyxl")
    path = tmp_path / "data.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"Notes": ["From March"]}).to_excel(book, sheet_name="About", index=False)
        TABLE.to_excel(book, sheet_name="Now", index=False, startrow=2, startcol=1)
        TABLE[:30].to_excel(book, sheet_name="Old", index=False)
        stray = with_cell("income", 9, "ask")
        stray.to_excel(book, sheet_name="Bad", index=False, startrow=2, startcol=1)
    assert_reads_as(path, TABLE)
    assert_reads_as(path, TABLE[:30], "--sheet", "old")
    with pytest.raises(ValueError, match="'ask' in row 13"):
        read(path, "--sheet", "Bad")


def test_a_cell_in_the_far_corner_is_refused(tmp_path):
    book = pytest.importorskip("openpyxl").Workbook()
    book.active["A1"] = book.active["XFD1048576"] = "x"
    book.save(tmp_path / "data.xlsx")
    with pytest.raises(ValueError, match="XFD1048576"):
        read(tmp_path / "data.xlsx")


def test_title_above_a_mostly_empty_table(save):
    assert list(read(save("Title,x\n\na,b,c,y\n" + "1,,,u\n,2,,v\n" * 9)).X) == ["a", "b"]


THOUSANDS = "a;y\n" + "".join(f"{i}{{0}}{100 + 7 * i};{i % 2}\n" for i in range(1, 9))
REFUSED = {
    "stray": (with_cell("income", 9, "about 12"), "'income' .* 'about 12' in row 11"),
    "stray below skipped rows": (
        "Title\n\n" + as_text(with_cell("age", 9, "4O")).replace("\n", "\n \n\n", 2),
        "'age' .* '4O' in row 17",
    ),
    "infinity": (with_cell("income", 0, "inf"), "'inf' in row 2"),
    "units": (LINES[0] + "years,EUR,%,,,label\n" + "".join(LINES[1:]), "Row 2 .*'years'"),
    "long row": (CLEAN + "1,2,3,4,5,6,7\n", "Row 62 has 7 cells"),
    "short row": (CLEAN + "1,2\n", "Row 62 has 2 cells"),
    "open quote": (CLEAN.replace(",yes\n", ',"yes\n', 1), "quote"),
    "no header": ("".join(LINES[1:]), "--header-row"),
    "header only": (LINES[0], "no rows"),
    "empty": ("", "empty"),
    "blank": ("\n \n", "empty"),
    "binary": (bytes(range(256)) * 4, "not text"),
    "repeated name": (CLEAN.replace("income", "age"), "2 columns are named 'age'"),
    "thousands or decimal comma": (THOUSANDS.format(","), "'1,107' in row 2.*--decimal"),
    "thousands or decimal point": (THOUSANDS.format("."), "'1.107' in row 2.*--decimal"),
    "one class": (TABLE.assign(churn="no"), "only one value"),
    "notes in the last column": (TABLE.assign(notes=["a", "b"] + [""] * 58), "--target"),
    "one column": (TABLE[["churn"]], "only one column"),
    "endless line": ("a" * 2**21, "longer than"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_message_names_the_cause(save, name):
    content, message = REFUSED[name]
    with pytest.raises(ValueError, match=message):
        read(save(content))


@pytest.mark.parametrize("name", ["data.xlsx", "data.parquet"])
def test_damaged_file(save, name):
    with pytest.raises(ValueError, match=f"Cannot read .*{name}"):
        read(save(CLEAN, name))


@pytest.mark.parametrize(("mark", "first"), [("point", 1107), ("comma", 1.107)])
def test_decimal_option_settles_thousands(save, mark, first):
    assert read(save(THOUSANDS.format(",")), "--decimal", mark).X["a"][0] == first


def test_accents_and_strays_far_down_a_long_file(save):
    body = "x,kind,y\n" + "1.5,plain,a\n2.5,other,b\n \n" * 10_000
    assert read(save(body + "3.5,café,a\n")).X["kind"].iloc[-1] == "café"
    with pytest.raises(ValueError, match="'x1' in row 30002"):
        read(save(body + "x1,plain,a\n"))
    path = save((body + "3.5,café,a\n").encode("cp1252"))
    with pytest.raises(ValueError, match="--encoding"):
        read(path)
    assert read(path, "--encoding", "cp1252").X["kind"].iloc[-1] == "café"


@pytest.mark.parametrize("size", [1, 37, 101, 400])
def test_blocks_may_end_anywhere(save, monkeypatch, size):
    monkeypatch.setattr("lrtc._cli.files.text_files._BLOCK_CHARACTERS", (size, size))
    table = TABLE.assign(city=['a "b"\nc,\nd', "e", "f,g"] * 20)
    assert_reads_as(save(table), table.replace({"city": {"\n": " "}}, regex=True))
    with pytest.raises(ValueError, match="'ask' in row 52"):
        read(save(with_cell("income", 50, "ask", table)))


def test_options_drop_keep_and_retype(save):
    path = save(TABLE.assign(id=range(60), grade=np.arange(60) % 3))
    X = read(path, "--target", "CHURN", "--drop", "age,city", "--keep", "id").X
    assert list(X) == ["income", "rate", "branch", "id", "grade"]
    X = read(path, "--target=churn", "--only=grade,branch", "--levels=grade", "--numbers=branch").X
    assert set(X["grade"]) == {0, 1, 2}
    assert set(X["branch"]) == {7, 120}


def test_own_word_for_missing(save):
    assert_reads_as(save(as_text(na_rep="-999")), TABLE, "--missing=-999")


def test_file_without_names(save):
    expected = TABLE.set_axis([f"x{j}" for j in range(6)], axis=1)
    assert_reads_as(save("".join(LINES[1:])), expected, "--header-row", "0")


@pytest.mark.parametrize(
    ("cells", "n_levels"), [("AA Aa aa", 3), ("hid hId had", 3), ("no NO Yes", 2), ("M m F", 2)]
)
def test_case_tells_codes_apart_but_not_words(save, cells, n_levels):
    path = save(TABLE.assign(city=cells.split() * 20))
    assert read(path).X["city"].nunique() == n_levels
    assert read(path, "--match-case").X["city"].nunique() == 3


def test_rows_without_a_target_are_left_out_and_counted(save, capsys):
    assert_reads_as(save(with_cell("churn", 3, "NA")), TABLE.drop(3))
    assert "1 row with no target" in capsys.readouterr().out


DAYS = pd.Series(pd.date_range("2023-11-20", periods=20, freq="4D").repeat(3))[::-1]


def dated(days, form):
    return TABLE.assign(day=days.dt.strftime(form).to_numpy())[["day", *TABLE]]


@pytest.mark.parametrize(
    "form",
    [
        *["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%Y/%m/%d", "%d %b %Y", "%B %d, %Y"],
        *["%d/%m/%y", "%d-%b-%y", "%Y-%m-%dT%H:%M:%SZ", "%m/%d/%Y %I:%M %p"],
    ],
)
def test_dates_are_not_levels_but_can_order_rows(save, capsys, form):
    path = save(dated(DAYS, form))
    assert_reads_as(path, TABLE)
    assert re.search("day +left out +dates", capsys.readouterr().out)
    np.testing.assert_array_equal(read(path, "--time", "day").times, np.arange(60)[::-1] // 3)


def test_day_or_month_first_is_not_guessed(save):
    days = pd.Series(pd.to_datetime(["2024-01-02", "2024-02-01", "2024-03-04"] * 20))
    path = save(dated(days, "%d/%m/%Y"))
    with pytest.raises(ValueError, match=r"'02/01/2024' in row 2.*--date-format"):
        read(path, "--time", "day")
    assert read(path, "--time", "day", "--date-format", "%d/%m/%Y").times[:3].tolist() == [0, 1, 2]


@pytest.mark.parametrize("seed", range(12))
def test_any_numbers_survive_any_dialect(save, seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(25, 4)) * 10.0 ** rng.integers(-12, 12, 4))
    table = table.mask(rng.random(table.shape) < 0.1).add_prefix("c").assign(y=rng.normal(size=25))
    text = as_text(table, sep=";\t|"[seed % 3], decimal=".,"[seed % 2], quoting=seed // 6)
    assert_reads_as(save(text.encode(rng.choice(["utf-8", "utf-8-sig", "utf-16"]))), table)
