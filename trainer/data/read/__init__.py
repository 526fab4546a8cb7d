"""Files and frames as a stream of Arrow tables that know where each row came from."""

from trainer.data.read.chunk import Chunk, Request
from trainer.data.read.source import Progress, Source

__all__ = ["Chunk", "Progress", "Request", "Source"]
