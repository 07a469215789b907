"""The `dis` command."""

from argparse import Namespace

from sassopt.binary.demangle import demangled
from sassopt.cli.choice import chosen_program
from sassopt.cli.terminal import show
from sassopt.errors import SUCCESS
from sassopt.listing.write import listing_lines, plain_lines


def dis(options: Namespace) -> int:
    program = chosen_program(options.input, options)
    for number, function in enumerate(program.functions):
        lines = [""] if number else []
        if not options.plain and (name := demangled(function.name)) != function.name:
            lines.append(f"// {name}")
        lines += plain_lines(function) if options.plain else listing_lines(function)
        show(lines, verbatim=True)
    return SUCCESS
