"""The `igre` command."""

import os
import sys
import warnings

import typer

from igre.cli import (
    benchmark,
    check,
    copy_backbone,
    demo,
    embed,
    evaluate,
    export,
    forget,
    group,
    history,
    info,
    learn,
    merge,
    output,
    predict,
    rename,
    serve,
    sort,
    train_backbone,
    undo,
)
from igre.errors import IgreError
from igre.system.shell import with_home

app = typer.Typer(
    help="Teach an image classifier new classes without keeping the old images.",
    epilog="Exit status: 0 done; 1 failed, with nothing changed; 2 wrong usage; "
    "3 done, but some files could not be used.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    demo.demo,
    learn.learn,
    predict.predict,
    sort.sort,
    group.group,
    check.check,
    evaluate.evaluate,
    info.info,
    embed.embed,
    history.history,
    undo.undo,
    forget.forget,
    rename.rename,
    merge.merge,
    export.export,
    serve.serve,
    copy_backbone.copy_backbone,
    train_backbone.train_backbone,
    benchmark.benchmark,
):
    app.command()(command)


def _show_version(asked: bool) -> None:
    if asked:
        import igre

        output.result(f"igre {igre.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: bool = typer.Option(
        False, "--version", callback=_show_version, help="Show the version."
    ),
) -> None:
    pass


def main(arguments: list[str] | None = None) -> None:
    """Run the command, turning the errors that a user can mend into one message."""
    warnings.filterwarnings("ignore", module="PIL")  # igre has its own word on odd files
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")  # one message for a failed download
    if sys.platform == "win32":  # where a pipe or file would get a code page of 256 characters
        output.use_utf8(sys.stdout)
        output.use_utf8(sys.stderr)
    try:
        # Left to read them itself, Typer would take class names and brackets for patterns.
        words = sys.argv[1:] if arguments is None else arguments
        app([with_home(word) for word in words], prog_name="igre")
    except IgreError as error:
        output.note(f"Error: {error}")
        sys.exit(1)
    except OSError as error:
        place = error.filename2 or error.filename
        output.note(f"Error: {f'{place}: ' if place else ''}{error.strerror or error}.")
        sys.exit(1)
    except MemoryError:
        output.note("Error: out of memory. Nothing was changed. Try less data at a time.")
        sys.exit(1)
