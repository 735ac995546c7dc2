"""One branch of a model: its classes, and the lines that compute `y` from `x`."""

import random
from dataclasses import dataclass, field

KERAS2, KERAS3, STANDALONE = "keras215", "keras3", "keras22"
STEPS, WIDTH = 6, 4


@dataclass
class Branch:
    rng: random.Random
    python: str
    format: str
    prefix: str
    classes: list = field(default_factory=list)
    script: list = field(default_factory=list)
    later: list = field(default_factory=list)  # lines that run once the model is built
    compares: set = field(default_factory=set)
    count: int = 0

    def name(self):
        self.count += 1
        return f"{self.prefix}n{self.count}"

    def chance(self, probability):
        return self.rng.random() < probability

    def frozen(self, probability=0.25):
        return "trainable=False" if self.chance(probability) else ""

    def add_class(self, methods, base="layers.Layer", name=None):
        """`methods` has the lines of each method under its header. Return the class's name."""
        name = name or self.name().title()
        text = [f"class {name}({base}):"]
        for header, lines in methods.items():
            if lines:
                text += [f"    def {header}:", *(f"        {line}" for line in lines), ""]
        self.classes.append("\n".join(text))
        return name


def called(function, *arguments):
    return f"{function}({', '.join(filter(None, arguments))})"
