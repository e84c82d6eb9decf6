"""What the docs say, for tests to do."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def section(page, heading):
    return (ROOT / "docs" / f"{page}.md").read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]


def block(page, heading, language="sh"):
    return re.search(rf"```{language}\n(.*?)```", section(page, heading), re.DOTALL)[1]


def table(page, heading):
    """The second cell of each row, by every name that its first cell has in backticks."""
    rows = [line.split("|")[1:3] for line in section(page, heading).splitlines() if line.startswith("| `")]
    return {name: cell.strip().replace("`", "") for names, cell in rows for name in re.findall(r"`(.+?)`", names)}
