"""The primitives, one family a file. Everything else is composed from them."""
