"""Writes docs/commands.md from the command line's own help."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from typer import Context
from typer.main import get_command

from bgfl.cli.main import app

PAGE = Path(__file__).parents[1] / "docs" / "commands.md"
_CONTEXT = Context(get_command(app))
_SHARED_BY = 3
_OPENING = """\
# Commands

`scripts/commands_page.py` writes this page from the commands' `--help`. Results go to standard output and progress to
standard error, and all commands have the same [exit codes](running.md#exit-codes).

## Shared options and arguments

Each command's entry names those that it takes. Defaults are in brackets, and some options
[have a variable](publishing.md#choosing-the-consortium).
"""


def page() -> str:
    commands = dict(sorted(_commands(_CONTEXT.command, "bgfl")))
    shared = _shared_options(commands)
    parts = [_OPENING + "\n" + "\n".join(sorted(shared.values())), "## Each command"]
    for name, command in commands.items():
        in_order = sorted(command.params, key=_is_argument, reverse=True)
        arguments = [_spelling(each) for each in in_order if each.required or _is_argument(each)]
        common = [each for each in command.params if shared.get(each.opts[0]) == _line(each)]
        own = [_line(each) for each in command.params if each not in common and each.help]
        takes = ", ".join(f"`{each.opts[0]}`" for each in common if not _is_argument(each))
        parts += [f"### `{' '.join([name, *arguments])}`", command.help + (f" It takes {takes}." if takes else "")]
        parts += ["\n".join(own)] if own else []
    return "\n\n".join(parts) + "\n"


def _commands(group: Any, prefix: str) -> Iterator[tuple[str, Any]]:
    for name, command in group.commands.items():
        if command.hidden:
            continue
        if hasattr(command, "commands"):
            yield from _commands(command, f"{prefix} {name}")
        else:
            yield f"{prefix} {name}", command


def _shared_options(commands: dict[str, Any]) -> dict[str, str]:
    """Each name's commonest line, where enough commands have it."""
    uses = Counter((each.opts[0], _line(each)) for command in commands.values() for each in command.params)
    return {name: line for (name, line), count in reversed(uses.most_common()) if count >= _SHARED_BY}


def _is_argument(parameter: Any) -> bool:
    return not parameter.opts[0].startswith("-")


def _spelling(parameter: Any) -> str:
    value = parameter.metavar or parameter.display_type(_CONTEXT)
    if _is_argument(parameter):
        return str(value)
    return " / ".join(parameter.opts + parameter.secondary_opts) + ("" if parameter.is_flag else f" {value}")


def _line(parameter: Any) -> str:
    default = parameter.opts[0] if parameter.default is True else parameter.default
    return f"- `{_spelling(parameter)}`{f' (`{default}`)' if default else ''}: {parameter.help}"


if __name__ == "__main__":
    PAGE.write_text(page())
