"""Every public function, class, method and property has a complete numpydoc docstring."""

import functools
import inspect
import re
from annotationlib import Format

import pytest

import bnsim
from bnsim.semiparametric.garch import Forecast

RESULT_TYPES = {
    bnsim.Attractor,
    bnsim.Attractors,
    bnsim.BaseDistribution,
    bnsim.ErrorEstimate,
    bnsim.ErrorMoments,
    bnsim.Network,
    bnsim.Passage,
    bnsim.Report,
    bnsim.SampledDistribution,
    bnsim.SampleSize,
    bnsim.SavedClassifier,
    bnsim.TimeCourse,
    Forecast,
}
"""Users obtain these from functions, so their docstrings may list attributes instead of parameters."""

PROPERTY_TYPES = (property, functools.cached_property)


def collect_public_objects():
    """Return each public object by qualified name. An inherited member is listed once, under its definer."""
    modules = (bnsim, bnsim.sparse, bnsim.semiparametric)
    exports = [getattr(module, name) for module in modules for name in module.__all__]
    objects = {value.__name__: value for value in (*exports, Forecast)}
    for cls in [value for value in objects.values() if inspect.isclass(value)]:
        for name in dir(cls):
            member = inspect.getattr_static(cls, name)
            function = get_function(member)
            is_bnsim_function = inspect.isfunction(function) and function.__module__.startswith("bnsim.")
            if is_bnsim_function and not name.startswith("_"):
                objects[function.__qualname__] = member
    return objects


def get_function(member):
    """Return the function inside a property, class method or static method."""
    match member:
        case property(fget=function) | functools.cached_property(func=function):
            return function
        case classmethod() | staticmethod():
            return member.__func__
    return member


def parse_sections(docstring):
    """Return the summary, and the unindented lines of each section by its title."""
    summary, *parts = re.split(r"^([A-Z][\w ]+)\n-{3,}\n", docstring, flags=re.MULTILINE)
    entries = (re.findall(r"^\S.*", body, re.MULTILINE) for body in parts[1::2])
    return summary.strip(), dict(zip(parts[::2], entries, strict=True))


def list_entry_names(entries):
    return [name.strip(" *\\") for entry in entries for name in entry.partition(" : ")[0].split(",")]


PUBLIC_OBJECTS = collect_public_objects()


@pytest.mark.parametrize("name", PUBLIC_OBJECTS)
def test_docstring_is_complete(name):
    member = PUBLIC_OBJECTS[name]
    value = get_function(member)
    # A method may inherit its docstring, but a class may not.
    docstring = value.__doc__ if inspect.isclass(value) else inspect.getdoc(value)
    summary, sections = parse_sections(inspect.cleandoc(docstring or ""))
    assert summary
    if isinstance(member, PROPERTY_TYPES) or (inspect.isclass(value) and issubclass(value, Exception)):
        return
    signature = inspect.signature(value, annotation_format=Format.STRING)
    parameters = [parameter for parameter in signature.parameters if parameter not in ("self", "cls")]
    entries = sections.get("Parameters", [])
    if inspect.isclass(value) and not entries:
        assert value in RESULT_TYPES or not parameters
        fields = getattr(value, "_fields", None) or getattr(value, "__dataclass_fields__", ())
        assert {field for field in fields if field[0] != "_"} <= set(
            list_entry_names(sections.get("Attributes", []))
        )
        return
    assert list_entry_names(entries) == parameters
    assert value in RESULT_TYPES or all(" : " in entry for entry in entries), "a parameter has no type"
    if inspect.isfunction(value):
        assert signature.return_annotation is not signature.empty
        assert bool(sections.keys() & {"Returns", "Yields"}) == (signature.return_annotation != "None")
