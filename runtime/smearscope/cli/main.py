"""The commands of `smearscope`."""

import typer

from smearscope.cli.analyze import analyze, phase
from smearscope.cli.calibrate import calibrate
from smearscope.cli.doctor import doctor, engines
from smearscope.cli.remote import results, serve
from smearscope.cli.scan import demo, scan
from smearscope.cli.terminal import show_log

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for command in (demo, analyze, phase, scan, calibrate, serve, results, doctor, engines):
    app.command()(command)


@app.callback()
def main() -> None:
    """Turn a blood smear into a white-cell differential, offline."""
    show_log("smearscope")
