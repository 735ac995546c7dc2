"""Rewrite the tables of flags in docs/guides/convert.md from the options' fields."""

from pathlib import Path

from dragon_onnx.core.options import Flag, Group
from dragon_onnx.pipeline.options import all_flags

PAGE = Path(__file__).parents[1] / "docs/guides/convert.md"
START, END = "<!-- `make docs` writes these tables. -->\n", "<!-- End of the tables. -->\n"


def row(keyword: str, flag: Flag) -> str:
    usage = f"`{flag.name} {flag.form}`" if flag.form else f"`{flag.name}`"
    usage += " ..." if flag.collects else ""
    keyword += "=False" if flag.name.startswith("--no-") else ""
    cells = (usage, f"`{keyword}`", flag.help)
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def page() -> str:
    lines = []
    for group in Group:
        lines += [
            "",
            f"**{group.value}**",
            "",
            "| Flag | Keyword | Meaning |",
            "| --- | --- | --- |",
        ]
        lines += [row(key, flag) for key, flag in all_flags().items() if flag.group is group]
    before, _, rest = PAGE.read_text("utf-8").partition(START)
    return before + START + "\n".join(lines) + "\n\n" + rest[rest.index(END) :]


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8", newline="\n")
