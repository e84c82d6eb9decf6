"""Jobs that really train. Each folder holds a spec and its script; all of them also get classifier.py."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

_HERE = Path(__file__).parent


@dataclass(frozen=True)
class Example:
    name: str
    title: str
    description: str

    def spec(self, image: str) -> dict[str, Any]:
        folder = _HERE / self.name
        files = {script.name: script.read_text() for script in (folder / "train.py", _HERE / "classifier.py")}
        return {"name": self.title, "image": image, **yaml.safe_load((folder / "job.yaml").read_text()), "files": files}


EXAMPLES = {
    example.name: example
    for example in (
        Example(
            "digits",
            "Digits on two workers",
            "Two workers learn handwritten digits with MultiWorkerMirroredStrategy, and end with equal weights.",
        ),
        Example(
            "parameter-server",
            "Digits with a parameter server",
            "A chief, a parameter server and two workers train, while an evaluator scores their checkpoints.",
        ),
        Example(
            "checkpointing",
            "Digits with checkpoints",
            "Saves as it goes, so it carries on after a preemption, a lost node or a change in the number of workers.",
        ),
    )
}
