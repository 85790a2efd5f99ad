"""The result type of the model parsers, which lets them work without importing `Network`."""

from collections.abc import Mapping
from typing import Required, TypedDict

from bnsim.rules.model_defaults import ModelDefaults
from bnsim.rules.types import Parameter, Regulation, Rule


class NetworkFields(TypedDict, total=False):
    """Keyword arguments for the `Network` constructor."""

    rules: Required[Mapping[str, Rule]]
    fixed: Mapping[str, int]
    parameters: Mapping[str, Parameter]
    defaults: ModelDefaults
    regulations: Mapping[tuple[str, str], Regulation]
