"""Progress bars on standard error, for terminals and notebooks alike."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress, TextColumn, TimeElapsedColumn

from climop import ranks

console = Console(stderr=True)


@contextmanager
def progress_bar(description: str, total: float, done: float = 0) -> Iterator[Callable[..., None]]:
    """Show a bar, and yield ``advance(amount=1, note="")``. A redirected stream shows none."""
    with Progress(
        *Progress.get_default_columns(),
        TimeElapsedColumn(),
        TextColumn("{task.fields[note]}", markup=False),
        console=console,
        transient=True,
        redirect_stdout=False,
        refresh_per_second=2,
        disable=not (ranks.leading() and (console.is_terminal or console.is_jupyter)),
    ) as progress:
        task = progress.add_task(description, total=total, note="")
        progress.update(task, completed=done)
        yield lambda amount=1, note="": progress.update(task, advance=amount, note=note)
