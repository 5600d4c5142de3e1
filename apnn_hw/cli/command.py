"""What every command does around its own work: load the netlist, guard the files, and print."""

import sys
from collections.abc import Callable, Mapping
from functools import wraps
from inspect import Parameter, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, TypeAlias

import typer

import apnn_hw
from apnn_hw.cli.common import print_json
from apnn_hw.progress import showing

__all__ = ["Forwarded", "Json", "Loaded", "Reply", "Sets", "command"]

if TYPE_CHECKING:
    Loaded: TypeAlias = apnn_hw.Netlist
else:
    Loaded = Annotated[Path, typer.Argument(metavar="NETLIST", help="A netlist file.")]
Sets = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a netlist key; * is every layer."),
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Forwarded: TypeAlias = dict[str, Any]

_SHARED = (
    Parameter("sets", Parameter.KEYWORD_ONLY, default=None, annotation=Sets),
    Parameter("as_json", Parameter.KEYWORD_ONLY, default=False, annotation=Json),
)


class Reply(NamedTuple):
    """What a command prints with `--json` and without, and a check to make once it has printed."""

    data: Mapping[str, Any]
    text: str
    check: Callable[[], object] | None = None


def command(
    group: typer.Typer, name: str | None = None, **needs: str
) -> Callable[[Callable[..., Reply]], None]:
    """Make a function a command, with `--set` and `--json`, which it need not list.

    Its parameter `netlist` gets the loaded netlist. Its parameter `options` gets all those that
    follow the `*`, to hand on to the Python API. `neurons="trace plot"` has it say that
    `--neurons` has no effect without `--trace` or `--plot`.
    """

    def register(function: Callable[..., Reply]) -> None:
        own = signature(function).parameters
        listed = [each for each in own.values() if each.name != "options"]
        listed += [each for each in _SHARED if each.name not in own]
        forwarded = [key for key in own if own[key].kind is Parameter.KEYWORD_ONLY]

        @wraps(function)
        def run(**given: Any) -> None:
            _note_idle({key for key in own.keys() & given if given[key] != own[key].default}, needs)
            with showing(name or function.__name__, lends=True):
                if "netlist" in own:
                    given["netlist"] = apnn_hw.load(given["netlist"], given["sets"] or ())
                _check_outputs(listed, given)
                given["options"] = {key: given[key] for key in forwarded}
                reply = function(**{key: given[key] for key in own})
            if given["as_json"]:
                print_json(reply.data)
            else:
                print(reply.text)
            if reply.check:
                reply.check()

        vars(run)["__signature__"] = signature(function).replace(parameters=listed)
        run.__annotations__ = {each.name: each.annotation for each in listed}
        group.command(name)(run)

    return register


def _note_idle(used: set[str], needs: Mapping[str, str]) -> None:
    for key, others in needs.items():
        if key in used and used.isdisjoint(others.split()):
            flag, *flags = (f"--{name.replace('_', '-')}" for name in [key, *others.split()])
            print(f"note: {flag} has no effect without {' or '.join(flags)}", file=sys.stderr)


def _check_outputs(listed: list[Parameter], given: Mapping[str, Any]) -> None:
    """Refuse, before any work, what could not be written after it."""
    from apnn_hw.files.writing import refuse_overwrite, require_suffix

    inputs, outputs = [*getattr(given.get("netlist"), "files", ())], []
    for parameter in listed:
        if isinstance(path := given[parameter.name], Path):
            kinds = [note for note in parameter.annotation.__metadata__ if isinstance(note, str)]
            if kinds:
                outputs.append((path, kinds[0]))
            else:
                inputs.append(path)
    refuse_overwrite([path for path, _ in outputs], inputs)
    for path, kind in outputs:
        require_suffix(path, kind)
