"""`doorward redact`."""

import io
import sys

import click

from doorward.redaction import StreamMasker


@click.command()
def redact() -> None:
    """Mask SSN, ITIN, bank and card numbers.

    It copies standard input to standard output, and every other byte passes unchanged. UTF-16 and
    binary input are refused.
    """
    source, sink = (
        io.TextIOWrapper(stream.buffer, "utf-8", "surrogateescape", newline="")
        for stream in (sys.stdin, sys.stdout)
    )
    masker = StreamMasker()
    while piece := source.readline(1 << 16):
        if "\0" in piece:  # Its digits would pass unseen.
            raise click.UsageError("The input holds NUL bytes, as UTF-16 does. Save it as UTF-8.")
        sink.write(masker.feed(piece))
    sink.write(masker.finish())
    sink.flush()
    sink.detach()
