"""What one submission may use and reach."""

from dataclasses import dataclass
from pathlib import Path

MEGABYTE = 2**20
MOST_PROCESSES = 32
CELL_CHARACTERS = 20_000
CELL_PICTURE_BYTES = 2 * MEGABYTE
NOTEBOOK_OUTPUT_BYTES = 32 * MEGABYTE


@dataclass(frozen=True)
class Walls:
    hiding: list[Path] | None = None  # bubblewrap's, if not None
    user: int = 0  # or, for a grader that is root, whom the student's process becomes


@dataclass(frozen=True)
class Limits:
    seconds: float = 120
    megabytes: int = 2048

    def explain(self, cause: str) -> str:
        return {
            "time": f"timed out: passed the time limit of {self.seconds:g} s",
            "memory": f"passed the memory limit of {self.megabytes} MB",
            "processes": f"started more than {MOST_PROCESSES} processes",
            "output": "passed the output limit",
            "death": "the kernel died",
        }[cause]
