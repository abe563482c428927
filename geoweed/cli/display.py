"""Tables and progress on the terminal. Results go to stdout, and progress to stderr."""

import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

lazy from tqdm import tqdm


def table(rows: Sequence[Sequence[Any]], text_columns: int = 1) -> str:
    cells = [["-" if value is None else str(value) for value in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join(
            (str.ljust if index < text_columns else str.rjust)(cell, widths[index]) for index, cell in enumerate(row)
        ).rstrip()
        for row in cells
    )


def scores_text(scores: dict[str, Any]) -> str:
    names, matrix = scores["confusion"]["classes"], scores["confusion"]["truth_in_rows"]
    rows = [
        [name, scores["iou"][name], *(f"{count:,}" for count in row)] for name, row in zip(names, matrix, strict=True)
    ]
    by_role = ", ".join(f"{role} {value}" for role, value in scores["role_iou"].items())
    return f"mIoU {scores['miou']}% ({by_role})\n\n" + table([["truth \\ mapped", "IoU %", *names], *rows])


@contextmanager
def progress_bars() -> Iterator[Any]:
    """A `Progress` callback: a bar with the time left for each step that has many tasks."""
    bars: dict[Any, tuple[str, Any]] = {}
    # A log file gets a line now and then, and not ten a second.
    interval = 0.1 if sys.stderr.isatty() else 15
    # Its own lock is for several processes, and starts one more to look after it.
    tqdm.set_lock(threading.RLock())

    def update(key: Any, title: str, done: int, count: int) -> None:
        if key in bars and bars[key][0] != title:
            bars.pop(key)[1].close()
        if key not in bars and (count > 1 or title.startswith(("naming", "mapping"))):
            layout = "{desc}: {percentage:3.0f}% |{bar:20}| {n}/{total}, {elapsed} gone, {remaining} left"
            bars[key] = (
                title,
                tqdm(
                    desc=f"{key}: {title}" if key else title,
                    total=count,
                    mininterval=interval,
                    leave=not key,
                    bar_format=layout,
                ),
            )
        if key in bars:
            bars[key][1].update(done - bars[key][1].n)

    try:
        yield update
    finally:
        for _, bar in bars.values():
            bar.close()
