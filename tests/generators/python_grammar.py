"""Random Python text from a grammar.

A grammar maps the name of each kind of text to its forms. In a form, `$kind` stands for a new
text of that kind, and `«a ¦ b»` for one of the alternatives.
"""

import re

_HOLE, _CHOICE = re.compile(r"\$(\w+)"), re.compile("«(.*?)»")


def forms(text):
    """Read a form from each line. In a form, a `↵` starts a new line."""
    return [line.strip().replace("↵", "\n") for line in text.strip().splitlines()]


def expand(form, grammar, rng, depth=2):
    """Below the depth, a kind is replaced by its `_leaf` kind, if it has one."""

    def fill(hole):
        kind = hole[1]
        if f"{kind}_leaf" in grammar:
            if depth <= 0 or rng.random() < 0.35:
                return expand(rng.choice(grammar[f"{kind}_leaf"]), grammar, rng, 0)
            return f"({expand(rng.choice(grammar[kind]), grammar, rng, depth - 1)})"
        return expand(rng.choice(grammar[kind]), grammar, rng, depth)

    return _HOLE.sub(fill, _CHOICE.sub(lambda found: rng.choice(found[1].split(" ¦ ")), form))


def with_fewer(items):
    """Yield each item alone, for shrinking."""
    if len(items) > 1:
        yield from ([item] for item in items)
