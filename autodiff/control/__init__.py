"""Operations that hold a function: loops, conditionals, checkpoints and rules of the user's own."""
