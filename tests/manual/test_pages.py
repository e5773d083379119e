"""Every block of the manual and the README does what it says."""

import functools
import shutil

import pytest
import torch
from manual import pages, samples
from manual.reader import Reader, unmet_need


def cases():
    for page in pages.PAGES:
        for block in filter(pages.Block.is_checked, pages.read_blocks(page)):
            scripts = block.language in pages.PYTHON and (
                "torch.jit" in block.text or "torchscript.export" in block.text
            )
            yield pytest.param(block, id=str(block), marks=[pytest.mark.torchscript] * scripts)


@pytest.fixture(scope="module")
def reader_of(tmp_path_factory):
    inputs = tmp_path_factory.mktemp("samples")
    samples.write_all(inputs)

    @functools.lru_cache(maxsize=1)
    def reader(page):
        folder = tmp_path_factory.mktemp(page.stem)
        shutil.copytree(inputs, folder, dirs_exist_ok=True)
        torch.manual_seed(0)
        return Reader(page, folder)

    threads = torch.get_num_threads()
    with torch.random.fork_rng(devices=[]):
        yield reader
    torch.set_num_threads(threads)


@pytest.mark.parametrize("block", list(cases()))
def test_block(block, reader_of, monkeypatch):
    if need := unmet_need(block):
        pytest.skip(f"{block} needs {need}")
    reader = reader_of(block.page)
    monkeypatch.chdir(reader.folder)
    monkeypatch.syspath_prepend(reader.folder)
    reader.read_through(block)
