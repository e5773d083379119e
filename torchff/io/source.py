"""What `load` asks of each kind of input."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any

from ..terms import ScaledPairs
from .convert import Converted
from .frames import Frame
from .options import Options


class Source(ABC):
    """Files that together describe one system. The methods are called in this order."""

    topology: Any
    frame: Frame
    takes_options = True  # or else the files have fixed the nonbonded method and the constraints
    knows_its_box = True  # or else the files may lack the box of a periodic system
    has_implicit_solvent = False  # whatever the options say
    is_amoeba = False
    added: Sequence[int] = ()  # the virtual sites that the coordinates lacked
    global_values: Mapping[str, float] = MappingProxyType({})  # in place of the System's defaults

    def complete(self, options: Options) -> Options:
        """With what the files choose where the options leave it open."""
        return options

    @abstractmethod
    def create_system(self, **arguments: Any) -> Any:
        """An `openmm.System`, given the arguments that OpenMM's readers have in common."""

    def one_four(self) -> ScaledPairs | None:
        """The 1-4 pairs of that system, and their scale factors."""
        return None

    def name_parameters(self, converted: Converted) -> None:  # noqa: B027
        """Fills `types` in the terms of the model that was made from that system."""
