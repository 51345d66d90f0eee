"""Write `reference.md` from the docstrings of the public names: `python docs/write_reference.py`."""

import inspect
import re
from functools import cached_property
from pathlib import Path
from textwrap import dedent
from typing import NamedTuple

import engd_np as engd
from engd_np import suite
from engd_np._api.branches import Branch
from engd_np._api.state import State
from engd_np._language import Domain
from engd_np._language.tensors import Tensor
from engd_np._methods.view import ObjectiveView

PAGE = Path(__file__).with_name("reference.md")
HEAD = """# Reference

The public names of `engd_np`, from their docstrings. `help(engd.Field)` shows the same text. The examples assume
`import engd_np as engd` and `import autograd.numpy as np`.
"""
LONGEST_DEFAULT = 30
"""A longer default value is shown as an ellipsis."""
AS_WRITTEN = {repr(...): "...", repr(engd.ENGD()): "ENGD()", repr(float): "float"}


class Entry(NamedTuple):
    name: str
    value: object
    is_called: bool = True
    """Whether users call it themselves, so that its signature is shown."""


def members(prefix, owner, names=None):
    """Return the entries of a class's own public members, or of those that are named."""
    names = names.split() if names else [name for name in vars(owner) if not name.startswith("_")]
    found = {name: getattr(owner, name) for name in names}
    return [Entry(f"{prefix}.{name}", value, callable(value)) for name, value in found.items() if is_member(value)]


def is_member(value):
    return inspect.isroutine(value) or isinstance(value, property | cached_property)


def public(names):
    """Return the entries of some names of the package, each with its members."""
    entries = []
    for name in names.split():
        value = getattr(engd, name)
        entries.append(Entry(name, value))
        entries += members(name, value) if inspect.isclass(value) else []
    return entries


SECTIONS = {
    "Domains": [
        Entry("domain", Domain, is_called=False),
        *members("domain", Domain),
        *public("Box Ball Ellipsoid Polygon Gaussian Points"),
    ],
    "Unknowns and given quantities": public("Field Parameter Constant known inside"),
    "Expressions": [
        *members("e", Tensor, "diff at real imag conj shape T trace"),
        *public("tensor grad div curl laplacian normal normal_derivative integral"),
    ],
    "Problems": public("Problem Residual Energy Constraint"),
    "Solvers": public("solve eigenmodes follow least_squares minimize"),
    "Methods": public("ENGD NGD GD BFGS Adam"),
    "Results": [
        Entry("Solution", engd.Solution, is_called=False),
        Entry("solution", engd.Solution.__call__),
        *members("solution", engd.Solution),
        *public("load"),
        Entry("branch", Branch, is_called=False),
        *members("branch", Branch),
        Entry("state", State, is_called=False),
        *members("state", State),
    ],
    "Studying a method": [*public("objective"), *members("objective", ObjectiveView), *public("flow")],
    "The suite": [
        Entry("suite.run", suite.run),
        Entry("suite.Case", suite.Case),
        *members("case", suite.Case),
        Entry("suite.convergence_order", suite.convergence_order),
    ],
}


def signature_of(value):
    """Return it without annotations. A class may take more in `__new__` than users should see."""
    function = value.__init__ if inspect.isclass(value) else value
    parameters = []
    for parameter in inspect.signature(function).parameters.values():
        is_long = parameter.default is not parameter.empty and len(repr(parameter.default)) > LONGEST_DEFAULT
        if parameter.name != "self":
            parameters.append(
                parameter.replace(annotation=parameter.empty, default=... if is_long else parameter.default)
            )
    text = str(inspect.Signature(parameters))
    for shown, written in AS_WRITTEN.items():
        text = text.replace(shown, written)
    return text


def as_markdown(docstring):
    """Turn the sections of a docstring in Google's style into lists and blocks of code."""
    introduction, *rest = re.split(r"^(Args|Attributes|Returns|Examples):\n", docstring, flags=re.MULTILINE)
    parts = [introduction.strip()]
    for heading, indented in zip(rest[::2], rest[1::2], strict=True):
        text = dedent(indented).strip()
        if heading == "Examples":
            parts.append(f"```pycon\n{text}\n```")
        elif heading == "Returns":
            parts.append(f"**Returns:** {text}")
        else:
            items = (item.partition(": ") for item in re.sub(r"\n +", " ", text).splitlines())
            parts.append("\n".join(f"- `{names.replace(', ', '`, `')}`: {words}" for names, _, words in items))
    return "\n\n".join(parts)


def reference():
    """Return the whole page."""
    links = [f"[{title}](#{title.lower().replace(' ', '-')})" for title in SECTIONS]
    parts = [HEAD + "\n" + " · ".join(links)]
    for title, entries in SECTIONS.items():
        parts.append(f"## {title}")
        for name, value, is_called in entries:
            parts.append(f"### `{name}`")
            if is_called:
                parts.append(f"`{name}{signature_of(value)}`")
            parts.append(as_markdown(inspect.getdoc(value)))
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
