"""The built-in models. Each file works as a `python` model too: copy it and change it."""
