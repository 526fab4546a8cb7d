"""The parameter server: who holds what, the memory that holds it, and the code that applies gradients to it."""
