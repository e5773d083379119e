"""The checks of the manual can fail."""

import pytest
from manual import pages
from manual.reader import Reader


@pytest.fixture
def read(tmp_path, monkeypatch):
    """Follows a page of these blocks, each a language and a text, with any marks before them."""
    monkeypatch.chdir(tmp_path)

    def follow(*blocks):
        page = tmp_path / "page.md"
        with page.open("w", encoding="utf-8") as stream:
            for *marks, language, text in blocks:
                stream.writelines(f"<!-- {mark} -->\n" for mark in marks)
                stream.write(f"```{language}\n{text}\n```\n\n")
        reader = Reader(page, tmp_path)
        reader.read_through(reader.unread[-1])
        return reader.namespace

    return follow


def test_blocks_share_names_and_files(read):
    names = read(
        ("file: notes/one.txt", "text", "1"),
        ("python", "x = int(open('notes/one.txt').read())"),
        ("needs: no_such_package", "python", "x = 5"),
        ("python", "x += 1"),
    )
    assert names["x"] == 2


def test_an_error_has_the_line_of_the_page(read):
    with pytest.raises(NameError) as raised:
        read(("python", "x = 1"), ("python", "x\ny"))
    last = raised.traceback[-1]
    assert last.path.read_text().splitlines()[last.lineno] == "y"


@pytest.mark.parametrize(
    ("block", "message"),
    [
        (("sh", "torchff energy \\\n  absent.pdb  # a comment"), "energy absent.pdb failed"),
        (("append: absent.pdb", "sh", ".venv/bin/torchff energy"), "energy failed"),
        (("parse only", "sh", "torchff run --no-such-flag"), "unrecognized arguments"),
        (("sh", "torchrun -m torchff fit a.toml --no-such-flag"), "unrecognized arguments"),
        (("source: LICENSE", "text", "No such line"), "not in LICENSE"),
        (("output", "text", "3"), "not in what was printed"),
        (("skip", "python", "x = 1"), "unknown marks"),
        (("", "x = 1"), "names no language"),
    ],
)
def test_a_wrong_block_fails(read, block, message):
    with pytest.raises(Exception, match=message):
        read(("python", "print(1 + 1)"), block)


@pytest.mark.parametrize(
    ("quotation", "misquote"),
    [
        ("  one\ntwo  words", None),
        ("one\n// ...\nthree", None),
        ("two…\nthree", None),
        ("one\nthree", "one\nthree"),
        ("three\n...\none", "one"),
        ("two", "two"),
    ],
)
def test_quotations(quotation, misquote):
    assert pages.first_misquote(quotation, "one\n\n    two words\nthree\n") == misquote
