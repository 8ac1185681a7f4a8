"""Text in the encodings that people save it in."""

import io
import subprocess
import sys
import warnings

import pytest

from ovig import DataError, DataWarning, read


def table_of(words):
    return "size,place,y\n" + "".join(f"{at}.5,{word},x\n" for at, word in enumerate(words))


def places(source, **options):
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        return read(source, **options).whole().to_arrow()["place"].to_pylist()


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1252", "España"),
        ("cp1252", "André Muñoz"),
        ("cp874", "กรุงเทพมหานคร เชียงใหม่"),
        ("cp1255", "ירושלים חיפה"),
        ("cp1250", "Łódź"),
        ("cp1250", "Łódź Kraków Gdańsk Wrocław"),
        ("cp1251", "Москва Пермь"),
        ("koi8-r", "Москва Пермь Самара"),
        ("cp1253", "Αθήνα Πάτρα"),
        ("cp1254", "İstanbul Eskişehir Muğla kırmızı hayır"),
        ("shift-jis", "東京 大阪 さいたま"),
        ("gbk", "北京 上海 广州 深圳"),
        ("cp949", "똠방각하 서울 부산"),
        ("euc-kr", "서울 부산 대구"),
        ("utf-16-le", "Łódź 北京"),
        ("utf-16-be", "plain"),
        ("utf-32", "Łódź"),
    ],
)
def test_an_encoding_is_told_from_the_bytes(saved, encoding, words):
    data = table_of(words.split()).encode(encoding)
    assert places(saved(data)) == places(io.BytesIO(data)) == words.split()


@pytest.mark.parametrize(
    ("encoding", "word"),
    [
        *(("cp1252", word) for word in ["é", "à", "niño", "città", "crème", "Århus", "Größe"]),
        *(("cp1252", word) for word in ["it’s", "£m", "°C", "m³h", "€"]),
        ("cp1250", "Plzeň"),
        ("gbk", "男"),
        ("mac-roman", "München"),
        ("iso8859-15", "cœur"),
    ],
)
def test_every_guess_is_shown_and_the_named_encoding_is_exact(saved, columns, encoding, word):
    data = table_of([f"a {word}"]).encode(encoding)
    with pytest.warns(DataWarning, match="line 2: the encoding is guessed to be") as caught:
        (got,) = read(saved(data)).whole().to_arrow()["place"].to_pylist()
    (warning,) = (record.message for record in caught)
    assert next(letter for letter in got if not letter.isascii()) in warning.cause
    assert [remedy.name for remedy in warning.remedies] == ["encoding"]
    assert columns(data, encoding=encoding)["place"] == [f"a {word}"]


def test_amounts_in_pounds_are_numbers_whatever_code_page_is_guessed(columns):
    data = 'price,y\n£765.25,a\n"£1,200",b\n-£3,a\n'.encode("cp1252")
    assert columns(data, warns="guessed to be")["price"] == [765.25, 1200, -3]


def test_a_long_western_text_is_read_with_a_few_of_its_words_shown(columns):
    words = [f"{word}{at}" for at in range(20) for word in ("München", "Köln", "Gießen", "Fürth")]
    data = table_of(words).encode("cp1252")
    shown = "which gives 'München0', 'Köln0', 'Gießen0': pass encoding="
    assert columns(data, warns=shown)["place"] == words
    columns(data + b"1,no\x9d,x\n", warns="the encoding is guessed to be")


def test_a_guess_from_few_words_is_shown_and_the_option_settles_it(columns):
    data = table_of(["Łódź"]).encode("cp1250")
    assert columns(data, warns="line 2: the encoding is guessed to be cp1250, which gives 'Łódź'")
    assert columns(data, encoding="cp1252")["place"] == ["£ódŸ"]


@pytest.mark.parametrize(("encoding", "word"), [("cp1252", "café"), ("cp1250", "Łódź")])
def test_the_first_accent_may_come_late(saved, encoding, word):
    data = table_of(["plain" * 40] * 30_000 + [word]).encode(encoding)
    assert places(saved(data))[-1] == places(io.BytesIO(data))[-1] == word


def test_later_words_help_the_guess(saved):
    words = ["Gdańsk", *["plain" * 40] * 2000, "Łódź", "Wrocław"]
    assert places(saved(table_of(words).encode("cp1250"))) == words


def test_a_few_rows_are_read_in_the_code_page_that_was_learned(saved, columns):
    with pytest.warns(DataWarning, match="cp1252"):
        learned = read(saved(table_of(["São João", "Conceição", "Guimarães"]).encode("cp1252")))
    learned.whole()
    row = table_of(["niño"])
    got = columns(row.encode("cp1252"), like=learned, warns="cp1252, which gives 'niño'")
    assert got["place"] == columns(row, like=learned)["place"] == ["niño"]
    other = table_of(["Москва"]).encode("cp1251")
    columns(other, like=learned, warns="from earlier files, to be cp1252, which gives 'Ìîñêâà'")
    assert columns(other, like=learned, encoding="cp1251")["place"] == ["Москва"]


def test_the_encoding_that_was_named_in_learning_needs_no_warning(saved, columns):
    data = table_of(["niño"]).encode("cp1252")
    learned = read(saved(data), encoding="cp1252")
    learned.whole()
    assert columns(data, like=learned)["place"] == ["niño"]


@pytest.mark.parametrize("rows_between", [0, 30_000])
def test_damaged_utf_8_is_refused_with_its_line(saved, rows_between):
    data = table_of(["Łódź", *["plain" * 20] * rows_between]).encode() + b"1,caf\xc3,x\n"
    with pytest.raises(DataError, match=f"line {rows_between + 3}: this is not utf-8 text"):
        read(saved(data)).whole()


def test_the_detector_is_not_loaded_for_utf_8(saved):
    paths = [saved(table_of(["Łódź"]).encode(encoding)) for encoding in ("utf-8", "utf-8-sig")]
    script = (
        "import sys, ovig; [ovig.read(path).whole() for path in sys.argv[1:]];"
        "print('chardetng_py' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script, *paths]).strip() == b"False"
