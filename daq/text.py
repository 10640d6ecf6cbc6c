"""Showing users' text in a terminal."""


def printable(text: str) -> str:
    """With control characters spelled out, so that text can neither move nor restyle the cursor."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
