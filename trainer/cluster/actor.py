"""A Member as a Ray actor. The class is sent by value, so that a node without shardgrad can still say so."""

import importlib.metadata
import os
from typing import Any

import ray


def actor_class() -> Any:
    class Actor:
        def hello(self, threads: int) -> tuple[str, str, int, str]:
            """Where it runs, and that node's version of shardgrad."""
            try:
                from threadpoolctl import threadpool_limits

                from trainer.member import Member

                self.member, version = Member(), importlib.metadata.version("shardgrad")
                threadpool_limits(threads)
            except ImportError as error:
                version = f"missing ({error})"
            return ray.get_runtime_context().get_node_id(), ray.util.get_node_ip_address(), os.getpid(), version

        def ping(self) -> None:
            pass

        def call(self, method: str, *arguments: Any) -> Any:
            return getattr(self.member, method)(*arguments)

    return ray.remote(max_concurrency=3)(Actor)  # so that a ping and an abort get through during a long call
