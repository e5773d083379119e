"""What a program can use of torchff, as entries of a name and a text."""

import argparse
import ast
import functools
import importlib
import inspect
import json
import re
from pathlib import Path

import torch

from torchff import cli

ROOT = Path(__file__).parents[2]
_SUBPACKAGES = "terms io md fit ml extend testing ops reference"
PACKAGES = [*(f"torchff.{each}" for each in _SUBPACKAGES.split()), "torchff"]

# Pages that name attributes as parts of a file or of the code, and not for use.
_NOT_FOR_CALLERS = {"architecture", "dispatcher", "internals", "one-operator", "saving"}
# Members whose names the manual uses for something else.
_NAMESAKES = re.compile(r"\.(clusters|decay)$|VirtualSites\.(forward|groups|spread|table)")
# torchff makes these itself, so their constructors may change.
_ONLY_RETURNED = {"CustomTerm", "Extension", "Geometry", "Molecule", "Result"}


def operators():
    names = (name.partition("::") for name in torch._C._dispatch_get_all_op_names())
    public = (name for library, _, name in names if library == "torchff" and name[0] != "_")
    schemas = {name: str(getattr(torch.ops.torchff, name).default._schema) for name in public}
    return {name: schema[schema.index("(") :] for name, schema in schemas.items()}


def python(documented_only=False):
    """With `documented_only`, just the members that the manual names, each on its first class."""
    found, classes, first_names = _interop(), {}, {}
    for package in PACKAGES:
        module = importlib.import_module(package)
        for name in module.__all__:
            path, value = f"{package}.{name}", getattr(module, name)
            if not callable(value):
                found[path] = ""
            elif first_names.setdefault(value, path) != path:
                found[f"{path} is {first_names[value]}"] = ""
            else:
                found[path] = "" if name in _ONLY_RETURNED else signature(value)
                classes |= {value: path} if inspect.isclass(value) else {}
    documented = _words_of_the_manual() if documented_only else None
    for kind, path in classes.items():
        found |= _ancestry(kind, path, classes)
        inherited = {n for base in kind.__mro__[1:] if base in classes for n in _members(base)}
        for name, text in _members(kind).items():
            entry = f"{path}.{name}"
            if documented is None or (
                name in documented and name not in inherited and not _NAMESAKES.search(entry)
            ):
                found[entry] = text
    return found


def flags():
    found = {}
    for command, parser in cli._parser()._subparsers._group_actions[0].choices.items():
        found |= {f"torchff {command} {name}": text for name, text in flags_of(parser).items()}
    return found


def flags_of(parser):
    found, place = {}, 0
    for action in parser._actions:
        takes = {"nargs": action.nargs, "default": action.default, "required": action.required}
        takes["choices"] = action.choices and list(action.choices)
        if not action.option_strings:
            takes["required"], place = action.nargs not in ("?", "*"), place + 1
        stated = {k: v for k, v in takes.items() if v is not None and v != argparse.SUPPRESS}
        text = json.dumps({k: v for k, v in stated.items() if v or k != "required"}, default=str)
        found |= dict.fromkeys(action.option_strings or [f"<{place}>"], text)
    return found


class _Text(str):
    __repr__ = str.__str__


def signature(function, is_method=False):
    """Without annotations. A default that has no spelling is `...`."""
    try:
        parameters = list(inspect.signature(function).parameters.values())[is_method:]
    except ValueError:  # an exception with no constructor of its own
        return ""
    plain = [p.replace(annotation=p.empty, default=_spelt(p.default)) for p in parameters]
    return str(inspect.Signature(plain))


def _spelt(default):
    if default is inspect.Parameter.empty:
        return default
    try:
        ast.parse(repr(default))
    except SyntaxError:
        return _Text("...")
    return default


@functools.cache
def _members(kind):
    found = {}
    for base in reversed(kind.__mro__):
        if not base.__module__.startswith("torchff"):
            continue
        found |= dict.fromkeys(inspect.get_annotations(base), "")
        for name, value in vars(base).items():
            is_bound = isinstance(value, classmethod | staticmethod)
            is_call = is_bound or inspect.isfunction(value)
            found[name] = signature(getattr(base, name), not is_bound) if is_call else ""
    return {name: text for name, text in found.items() if name[0] != "_" or name == "__call__"}


def _ancestry(kind, path, classes):
    names = {torch.nn.Module: "torch.nn.Module"} | classes
    names |= {each: each.__name__ for each in (RuntimeError, ValueError)}
    found = {f"{path} is a {names[base]}": "" for base in kind.__mro__[1:] if base in names}
    if issubclass(kind, tuple):  # one more field would break whoever unpacks it
        found[f"{path} unpacks to {len(kind._fields)}"] = ""
    return found


def _interop():
    """From the source, since these modules import optional packages."""
    found = {}
    for path in sorted(Path(cli.__file__).parents[1].glob("interop/[a-z]*.py")):
        for node in ast.parse(path.read_text("utf-8")).body:
            if isinstance(node, ast.FunctionDef | ast.ClassDef) and node.name[0] != "_":
                found[f"torchff.interop.{path.stem}.{node.name}"] = _written_signature(node)
    return found


def _written_signature(node):
    if isinstance(node, ast.ClassDef):
        node = next(each for each in node.body if getattr(each, "name", "") == "__init__")
        del node.args.args[0]
    for each in ast.walk(node.args):
        each.annotation = None
    return f"({ast.unparse(node.args)})"


def _words_of_the_manual():
    pages = (page for page in ROOT.glob("docs/*.md") if page.stem not in _NOT_FOR_CALLERS)
    text = "".join(page.read_text("utf-8") for page in pages)
    code = re.findall(r"```.*?```|`[^`]*`", text, re.DOTALL)
    return {"__call__", "forward", *re.findall(r"\w+", " ".join(code))}
