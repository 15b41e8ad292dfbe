"""A running task, shown live: a bar on a terminal, and otherwise a line for each round."""

from typing import Self

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from bgfl.chain.state import Task
from bgfl.cli.output import SCORES, counted, note


class LiveProgress:
    def __init__(self) -> None:
        console = Console(stderr=True)
        columns = (
            TextColumn("Round"),
            MofNCompleteColumn(),
            BarColumn(),
            TimeElapsedColumn(),
            TextColumn("{task.description}"),
        )
        self._bar = Progress(*columns, console=console, refresh_per_second=4, disable=not console.is_terminal)
        self._round = -1

    def note(self, text: str) -> None:
        note(text)

    def progress(self, task: Task) -> None:
        if self._round < 0:
            note(f"Training with {counted(len(task.seats), 'node')} in {counted(len(task.groups), 'group')}.")
            self._bar.add_task("", total=task.rules.rounds)
            self._bar.start()
            self._round = 0
        state = f"version {task.head.number}"
        if (best := task.best) and (top := task.score_of(best)) is not None:
            name, latest = f"{SCORES[task.label.scored_by]} {task.label.metric}", task.score_of(task.head)
            state += f", best {name} {top:.4g}" if latest is None else f", {name} {latest:.4g} (best {top:.4g})"
        self._bar.update(self._bar.task_ids[0], completed=task.round, description=state)
        if self._bar.disable and task.round > self._round:
            note(f"Round {task.round}/{task.rules.rounds}: {state}")
        self._round = task.round

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar.live.is_started:
            self._bar.stop()
