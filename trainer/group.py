"""The processes of a run, as the controller sees them. `cluster.group` has them as Ray actors."""

import os
from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

from trainer.member import Member

Call = tuple[Any, ...]  # the name of a Member's method, then its arguments


class Place(NamedTuple):
    node: str
    ip: str
    pid: int
    works: bool
    serves: bool
    is_here: bool  # on the controller's node, whose files it can open


class Group(Protocol):
    def gather(self) -> list[Place]:
        """Frees the members from any seat, replaces those that are lost, and lists those there are, node by node."""

    def call(self, calls: Mapping[int, Call]) -> dict[int, Any]:
        """Makes calls at once, by position in that list. Raises what a member raises, or Lost."""

    def can_grow(self) -> bool:
        """Whether `gather` would now find more."""


class Alone:
    """One worker with its shard, in the controller's own process."""

    def __init__(self) -> None:
        self.member = Member()

    def gather(self) -> list[Place]:
        return [Place("", "127.0.0.1", os.getpid(), works=True, serves=True, is_here=True)]

    def call(self, calls: Mapping[int, Call]) -> dict[int, Any]:
        return {i: getattr(self.member, method)(*arguments) for i, (method, *arguments) in calls.items()}

    def can_grow(self) -> bool:
        return False

    def close(self) -> None:
        self.member.leave()
