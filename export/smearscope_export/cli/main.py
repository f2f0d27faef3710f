"""The commands of `smearscope-export`. Those that need torch import it themselves."""

import importlib.util

import typer

from smearscope.cli.terminal import WRONG_CALL, fail, show_log
from smearscope_export.cli.building import evaluate, onnx, train_network
from smearscope_export.cli.lab import adapt, lymphocytes, validate
from smearscope_export.training import NETWORKS

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
train = typer.Typer(no_args_is_help=True, help="Train a network, or a lymphocyte stage.")
app.add_typer(train, name="train")
for network, job in NETWORKS.items():
    train.command(network, help=f"Train the network that {job}.")(train_network)
train.command()(lymphocytes)
for command in (onnx, evaluate, adapt, validate):
    app.command()(command)


@app.callback()
def main(context: typer.Context) -> None:
    """Train, export, evaluate and adapt Smearscope's models."""
    show_log("smearscope_export")
    needs_extra = context.invoked_subcommand not in ("adapt", "validate")
    if needs_extra and not importlib.util.find_spec("timm"):
        raise fail("this needs the `train` extra: run it with `uv run --extra train`", WRONG_CALL)
