"""Warnings and progress, on standard error."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager


def print_warning(message: object) -> None:
    print(f"monitor: {message}", file=sys.stderr)


@contextmanager
def show_progress(description: str) -> Iterator[Callable[[float], None]]:
    """Yield a function that shows a completed share, if standard error is a terminal."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(
        console=console,
        transient=True,
        disable=not console.is_terminal,
        redirect_stdout=sys.stdout.isatty(),
    ) as bar:
        task = bar.add_task(description, total=1)
        yield lambda share: bar.update(task, completed=share)


def track_progress[T](items: Sequence[T], description: str) -> Iterator[T]:
    with show_progress(description) as show:
        for done, item in enumerate(items, 1):
            yield item
            show(done / len(items))
