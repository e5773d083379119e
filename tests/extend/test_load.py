"""The cache, and what `load` says of bad arguments and bad headers."""

import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from extend.kit_systems import on_the_cpu
from torch._subclasses.fake_tensor import FakeTensorMode

from torchff.extend import CompileError, building, load, loading, slips
from torchff.extend.description import describe
from torchff.extend.loading import load_source

pytestmark = [on_the_cpu, pytest.mark.usefixtures("quick_builds")]

START = "template <class N>\nTORCHFF_INLINE N energy(N r, N k) {\n"
SPRING = f'#include "power.h"\n{START}  return k * pow(r, kPower);\n}}\n'
IN_ANOTHER_PROCESS = """
import sys, torch, torchff
torchff.extend.building.Build._make = None
extension = torchff.extend.load(sys.argv[1], kind="bond", parameters=["k"])
print(extension.term([[0, 1]], k=1.0)(torch.tensor([[0.0, 0, 0], [3, 0, 0]])).item())
"""


def energy_at_three(extension):
    return extension.term([[0, 1]], k=1.0)(torch.tensor([[0.0, 0, 0], [3, 0, 0]])).item()


@pytest.fixture
def header(tmp_path):
    folder = tmp_path / "my térms $1"
    folder.mkdir()
    (folder / "power.h").write_text("constexpr int kPower = 2;\n")
    (folder / "spring.h").write_text(SPRING)
    return folder / "spring.h"


def test_a_term_is_compiled_once_and_again_after_an_edit(header, term_cache, monkeypatch):
    builds, make = [], building.Build._make
    monkeypatch.setattr(building.Build, "_make", lambda *args: builds.append(make(*args)))
    monkeypatch.setenv("MAX_JOBS", "2")
    with ThreadPoolExecutor(3) as pool:
        (first,) = set(pool.map(lambda _: load(header, kind="bond", parameters=["k"]), range(3)))
    assert len(builds) == 1 and first.library.parent == term_cache
    command = [sys.executable, "-c", IN_ANOTHER_PROCESS, str(header)]
    assert float(subprocess.check_output(command)) == 9

    monkeypatch.setenv("MAX_JOBS", "1")
    # As on a machine with a GPU and no nvcc.
    monkeypatch.setenv("TORCHFF_CUDA", "0")
    monkeypatch.setattr(loading, "backends", lambda: ["cpu", "cuda"])
    header.with_name("power.h").write_text("constexpr int kPower = 3;\n")
    second = load(header, kind="bond", parameters=["k"])
    assert (energy_at_three(first), energy_at_three(second)) == (9, 27)
    assert not list(term_cache.glob("building-*"))
    with FakeTensorMode():
        tensors = [torch.empty(2, 3, device="cuda")] * 3
    with pytest.raises(RuntimeError, match="spring was compiled for the CPU only"):
        second.operator.default.redispatch(torch.DispatchKeySet(torch.DispatchKey.CUDA), *tensors)


def test_what_the_name_of_a_build_depends_on(header, tmp_path, monkeypatch):
    def name(path=header, level="sse2", parameter="k"):
        term = describe("spring", "bond", [parameter], None, None)
        return building.Build(term, path, level, False).operator

    plain = name()
    assert name(shutil.copytree(header.parent, tmp_path / "elsewhere") / header.name) == plain
    others = [name(parameter="c"), name(level="avx2")]
    monkeypatch.setattr(building, "CSRC", shutil.copytree(building.CSRC, tmp_path / "csrc"))
    others.append(name())
    (building.CSRC / "common" / "pair.h").write_text("")
    others.append(name())
    for only_on_a_gpu in ("", "constexpr int kMore = 1;"):
        header.write_text(f"#ifdef __CUDA_ARCH__\n{only_on_a_gpu}\n#endif\n")
        others.append(name())
    monkeypatch.setenv("CXXFLAGS", "-O2")
    assert len({plain, *others, name()}) == 8


@pytest.mark.parametrize("mishap", ["interrupt", "edit", "damage"])
def test_a_build_that_goes_wrong_is_not_used(mishap, header, tmp_path, monkeypatch):
    run = building.Build._run

    def pretend(build, command, work, given=""):
        if "-o" not in command:
            return run(build, command, work, given)
        (work / command[-1]).write_text("half a file")
        if mishap == "interrupt":
            raise KeyboardInterrupt
        if mishap == "edit":
            header.with_name("power.h").write_text("constexpr int kPower = 5;\n")

    monkeypatch.setenv("TORCHFF_CACHE", str(cache := tmp_path / "cache"))
    monkeypatch.setattr(building.Build, "_run", pretend)
    error, message = {
        "interrupt": (KeyboardInterrupt, None),
        "edit": (CompileError, "changed while it was compiled"),
        "damage": (CompileError, r"\.so does not load .* delete it"),
    }[mishap]
    with pytest.raises(error, match=message):
        load(header, kind="bond", parameters=["k"], name="unlucky")
    assert not list(cache.glob("building-*"))
    assert len(list(cache.glob("*.so"))) == (mishap == "damage")


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
@pytest.mark.parametrize(
    ("body", "line", "message"),
    [
        ("  N x = k;\n  return x * rr;\n}", 4, "'rr'"),
        ("  if (r < 1) return k;\n  return r;\n}", 3, "write select(r < x, a, b)"),
        ("  double x = r;\n  return k * x;\n}", 3, "Give the type N"),
        ("  return k * (r ^ 2);\n}", 3, "Write a power as pow(x, n)"),
        ("  return k * std::exp(r);\n}", 3, "without std::"),
        ("  return k * (r < 1);\n}", 3, "A comparison is no number"),
        ("  return k * fabs(r);\n}", 3, "Of <cmath>, N has"),
        ("  k *= r;\n}", 4, "return"),
        ('  return k;\n}\n#include "absent.h"', 5, "absent.h"),
    ],
)
def test_an_error_leads_with_the_users_line(body, line, message, compiler, header, monkeypatch):
    if shutil.which(compiler) is None:
        pytest.skip(f"needs {compiler}")
    monkeypatch.setenv("CXX", compiler)
    monkeypatch.setenv("TORCHFF_CUDA", "0")
    header.write_text(f"{START}{body}\n")
    with pytest.raises(CompileError) as raised:
        load(header, kind="pair", parameters=["k"])
    first, quoted, *rest = str(raised.value).splitlines()
    assert first.startswith(f"{header}:{line}: ") and message in first
    assert quoted.strip() == header.read_text().splitlines()[line - 1].strip()
    assert len(rest) <= 2 and "torchff::" not in first
    assert str(raised.value.log) in rest[-1] and "error" in raised.value.log.read_text()


def test_mistakes_that_would_compile(header):
    header.with_name("power.h").write_bytes(b"// \xc5ngstr\xf6m\n#define THIRD 1 / 3\n")
    lines = [
        '\ufeff#include "power.h"  // 1/2',
        "template <class N> N energy(N r, const N& r0, N k) {",
        "  static const N c = k * (10^3);",
        "  return 4/2 - 1/2 * c + pow(r, THIRD);",
        "}",
    ]
    header = header.with_name("12-6.h")
    header.write_bytes("\r\n".join(lines).encode())
    with pytest.raises(CompileError) as raised:
        load(header, kind="bond", parameters=["k", "r0"])
    assert str(raised.value).replace(str(header), "").splitlines() == [
        ":2: energy would get the parameter k as its argument r0: put its arguments in the order of"
        " `parameters`, k, r0",
        ":3: c would keep its first value. Leave out `static`",
        ":3: 10^3 is no power in C++. Write a power as pow(x, n)",
        ":4: 1/2 is 0 in C++. Write 1.0/2",
        ":4: 1/3 is 0 in C++. Write 1.0/3",
    ]


def test_what_only_looks_like_a_mistake():
    code = """# 1 "/own.h"
    static N helper(N x) { static_assert(true, "(1/2)"); return x * 1/2 + x / 2/3 + x * -1/2; }
    N energy(N k, N k1, N k2, N c) { return 1e-3/2 + 1/2. + 1/25.0 + N(1)/2 + (double)1/2 + 6/3; }
    """
    term = describe("own", "pair", {"k": "atom", "c": "table"}, None, None)
    assert slips.find(code, term, []) == []


@pytest.mark.parametrize("flag", ["-ffast-math", "-Ofast", "-ffinite-math-only"])
def test_flags_that_would_change_the_numbers(flag, header, monkeypatch):
    monkeypatch.setenv("CXXFLAGS", flag)
    with pytest.raises(CompileError, match="would be wrong with -ffast-math"):
        load(header, kind="bond", parameters=["k"])


@pytest.mark.parametrize("text", [f"{START}  return k;\n}}", "", "N energy(N r) { return r; }"])
def test_a_wrong_signature_is_told_the_right_one(text):
    with pytest.raises(CompileError, match=r"N energy\(N r, N k, N q1, N q2\)"):
        load_source(text, name="short", kind="pair", parameters={"k": "table", "q": "atom"})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"name": 'a"); evil("'}, "name must be a letter and then"),
        ({"formula": "A::B"}, "formula must be a letter"),
        ({"kind": "dihedral"}, "kind must be one of pair, bond, angle, torsion, vectors"),
        ({"kind": "vectors"}, "atoms must be from 2 to 12"),
        ({"atoms": 3}, "atoms must be None or 2"),
        ({"parameters": "k"}, "parameters must be a list of names"),
        ({"parameters": []}, "from 1 to 32 numbers, got 0"),
        ({"parameters": ["k", "k"]}, "got 'k' twice"),
        ({"parameters": ["k\n"]}, "a parameter's name must be"),
        ({"parameters": ["lambda"]}, "cannot be called 'lambda'"),
        ({"parameters": ["box"]}, "cannot be called 'box'"),
        ({"parameters": ["forward"]}, "cannot be called 'forward'"),
        ({"parameters": {"k": "table"}}, "the source of k must be one of row, global"),
        ({"reference": "k*r"}, "reference must be a function"),
        ({"parameters": ["k", "c"], "reference": lambda r, c, k: r}, "k as its argument c"),
    ],
)
def test_bad_arguments(change, message, header):
    with pytest.raises(ValueError, match=message):
        load(header, **{"kind": "bond", "parameters": ["k"], **change})


def test_what_is_missing_is_named(header, monkeypatch):
    options = {"kind": "bond", "parameters": ["k"], "name": "homeless"}
    with pytest.raises(FileNotFoundError, match=r"absent\.h"):
        load(header.with_name("absent.h"), **options)
    monkeypatch.setenv("TORCHFF_CACHE", str(header / "cache"))
    with pytest.raises(CompileError, match=r"cannot write to the cache .* set TORCHFF_CACHE"):
        load(header, **options)
    monkeypatch.setenv("CXX", "no-such-compiler")
    with pytest.raises(CompileError, match="no-such-compiler is not on the PATH") as raised:
        load(header, **options)
    assert raised.value.log is None
