"""The other systems, each used as an expert would.

They start from encoded arrays in memory and gather shuffled rows at each step, with no data loader. Their warm-up and
compilation are not timed, whereas shardgrad's figure runs from its first step to its last.
"""
