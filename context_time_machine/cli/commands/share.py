"""Commands that show records outside the terminal."""

import sys

import click

from context_time_machine.cli.commands.common import (
    directory,
    directory_option,
    json_option,
    print_json,
    record_argument,
    redact_option,
)


@click.command()
@record_argument
@click.option(
    "--format",
    type=click.Choice(["html", "markdown", "json"]),
    help="Write a page that opens offline, a bug report, or the whole record.  "
    "[default: by FILE's suffix, else html]",
)
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    help="The file or folder to write to, or - for stdout.  [default: ID.html]",
)
@click.option(
    "-f",
    "--fact",
    "facts",
    metavar="TEXT",
    multiple=True,
    help="Show when this fact was in the context. Repeatable.",
)
@click.option(
    "--step", type=int, metavar="N", help="The step that the page opens at, or that Markdown shows."
)
@redact_option
@click.option("--files", is_flag=True, help="Include the workspace: its changes, or in JSON all its files.")
@json_option
@directory_option
def export(
    reference: str,
    format: str | None,
    output: str | None,
    facts: tuple[str, ...],
    step: int | None,
    redact: tuple[str, ...],
    files: bool,
    as_json: bool,
) -> None:
    """Write a record as one file to share."""
    from context_time_machine.analysis.session.loader import load
    from context_time_machine.common.wording import safe
    from context_time_machine.reports.export import report

    format = report.format_for(output, format)
    if output == "-":
        if as_json and format != "json":
            raise click.UsageError("--json and the report cannot share stdout; give --output a file")
        sys.stdout.buffer.writelines(
            report.render(load(reference, dir=directory()), format, facts, step, redact, files)
        )
        return
    path = report.export(
        reference, output, format=format, facts=facts, step=step, redact=redact, files=files, dir=directory()
    )
    if as_json:
        print_json({"path": str(path.absolute()), "format": format, "bytes": path.stat().st_size})
    else:
        click.echo(safe(report.describe_written(path, files=files)))


@click.command()
@click.option(
    "--host", default="localhost", metavar="ADDRESS", help="The address to listen on.  [default: localhost]"
)
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8000,
    metavar="N",
    help="The port to listen on; 0 takes any free one.  [default: 8000]",
)
@click.option("--no-browser", is_flag=True, help="Do not open a browser.")
@click.option(
    "--token",
    is_flag=False,
    flag_value="",
    metavar="[TOKEN]",
    help="The secret that every request must give.  [default: $TIMEMACHINE_TOKEN, or else a random one]",
)
@click.option(
    "--allow-host",
    metavar="NAME",
    multiple=True,
    help="Also accept requests addressed to this host name. Repeatable.",
)
@click.option(
    "--max-upload",
    type=click.IntRange(1),
    default=100,
    metavar="MB",
    help="The largest upload to accept, in megabytes.  [default: 100]",
)
@directory_option
def serve(
    host: str, port: int, no_browser: bool, token: str | None, allow_host: tuple[str, ...], max_upload: int
) -> None:
    """Open the viewer in a browser, and serve the REST API."""
    from context_time_machine.web import server

    server.serve(
        host=host,
        port=port,
        browser=not no_browser,
        token=token or True,
        allow_hosts=allow_host,
        max_upload=max_upload,
        dir=directory(),
    )
