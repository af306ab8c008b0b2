"""The `jscat` command. It imports JAX only once there is work to do."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


@app.callback()
def main() -> None:
    """Scattering statistics and synthesis for lines, planes, cubes and the sphere."""


@app.command()
def run(
    config: Annotated[Path, typer.Argument(help="A YAML file. Paths in it start from its own folder.")],
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace earlier results.")] = False,
) -> None:
    """Run a config. Exits with 2 if the config is wrong, and with 1 if any input failed."""
    from jscat.runs.parse import ConfigError, read_config

    def say(line: str) -> None:
        typer.echo(line, err=True)

    try:
        checked = read_config(config)
        from jscat.runs.run import run_config

        failures = run_config(checked, config.parent, overwrite, say)
    except ConfigError as error:
        say(f"Error: {error}")
        raise typer.Exit(2) from error
    raise typer.Exit(1 if failures else 0)
