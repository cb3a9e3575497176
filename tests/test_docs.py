"""The manual's code runs, and prints what the manual says it does."""

import difflib
import re

import pytest
import run_docs
from run_docs import PICTURES, ROOT, agree, pages, pictures_in

import credibly as cr


def read(name):
    return (ROOT / name).read_text(encoding="utf-8")


@pytest.mark.parametrize("page", pages(), ids=lambda page: page.stem)
def test_printed_output_is_fresh(page):
    old, new = read(page), run_docs.run(page)
    changes = "\n".join(difflib.unified_diff(old.splitlines(), new.splitlines(), lineterm=""))
    if not agree(old, new):
        pytest.fail(f"Run `make docs`, and check the prose around:\n{changes}", pytrace=False)


def test_the_pictures_on_disk_are_those_that_the_pages_link():
    linked = {path for page in pages() for path in pictures_in(page, read(page))}
    assert linked == set(PICTURES.iterdir())


def test_the_gallery_has_every_plot():
    assert set(re.findall(r"cr\.plot\.(\w+)\(", read("docs/gallery.md"))) == set(cr.plot.__all__)


def test_the_reference_has_every_public_name():
    assert set(re.findall(r"^::: credibly\.(\w+)", read("docs/api.md"), re.M)) >= set(cr.__all__)


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("sd  0.31", "sd 0.32", True),
        ("sd 0.31", "sd 0.33", False),
        ("-0.00", "0.00", True),
        ("ess 3,999", "ess 4,000", True),
        ("0.1234567890123", "0.1234567890456", True),
        ("4 chains", "5 chains", False),
        ("best 1.0", "worse 1.0", False),
        ("1.0", "1.0 2.0", False),
    ],
)
def test_only_last_digit_noise_is_forgiven(old, new, expected):
    assert agree(old, new) is expected


def test_stale_output_is_replaced_and_files_stay_in_a_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code = "```python\nfrom pathlib import Path\nprint(Path('a').write_text('hello'))\n```\n"
    page = tmp_path / "page.md"
    page.write_text(f"{code}\n```text\n4\n```\n\n```console\n$ cat a\nbye\n```\n")
    assert run_docs.run(page) == f"{code}\n```text\n5\n```\n\n```console\n$ cat a\nhello\n```\n"
    assert list(tmp_path.iterdir()) == [page]
