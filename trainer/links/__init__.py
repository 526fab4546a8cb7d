"""How arrays travel: through shared memory on one host, and as frames on a socket between hosts."""
