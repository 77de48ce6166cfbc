import click
from data.console import show_notices
from extract.cli import extract


@click.group()
def main() -> None:
    show_notices()


main.add_command(extract)
