"""The `store` commands."""

from typing import Any

import click

from data import defaults
from data.support.console import (
    emit,
    json_option,
    labels_option,
    plan_option,
    prune_option,
    replace_option,
    source_options,
    stacked,
    store_option,
)

_location = click.argument("location", metavar="[STORE]", default=defaults.STORE)
_own_labels_options = stacked(
    click.option("--keep-own", is_flag=True, help="Keep the labels that were changed in TO."),
    click.option("--force", is_flag=True, help="Replace the labels that were changed in TO."),
)


@click.group()
def store() -> None:
    """Inspect, share and tidy feature stores."""


@store.command()
@_location
@json_option
def info(location: str, as_json: bool) -> None:
    """Show a store's weights, views and splits."""
    from data.upkeep import store_info

    result = store_info(location)
    emit(result, result.describe(), as_json)


@store.command()
@_location
@click.option("--repair", is_flag=True, help="Remove damaged entries, to be made again.")
@json_option
def verify(location: str, repair: bool, as_json: bool) -> None:
    """Read every entry and check its checksum."""
    from data.upkeep import verify_store

    result = verify_store(location, repair)
    emit(result, result.describe(), as_json, failed=bool(result.problems) and not result.repaired)


@store.command()
@_location
@click.option("--dry-run", is_flag=True, help="Only say what would be removed.")
@json_option
def clean(location: str, dry_run: bool, as_json: bool) -> None:
    """Remove features that no label uses, and what interrupted writes left behind."""
    from data.upkeep import clean_store

    result = clean_store(location, dry_run)
    emit(result, result.describe(), as_json)


@store.command()
@_location
@labels_option
@click.option("--from", "source", metavar="MANIFEST", help="Label the stored videos by name.")
@click.option("--prune", is_flag=True, help="With --from, drop the rows that it does not list.")
@click.option("--out", metavar="MANIFEST", help="Write the labels to a .csv, .tsv or .xlsx file.")
@click.option("--history", is_flag=True, help="List the revisions, and what each changed.")
@click.option("--restore", type=int, metavar="REVISION", help="Go back to that revision.")
@click.option("--keep-added", is_flag=True, help="With --restore, keep the rows added since.")
@json_option
def labels(as_json: bool, **options: Any) -> None:
    """Show, export, correct or restore a store's labels. No videos are needed."""
    from data.labels.editing import store_labels

    result = store_labels(**options)
    emit(result, result.describe(), as_json, failed=bool(result.failed))


@store.command()
@click.argument("source", metavar="FROM")
@click.argument("target", metavar="TO")
@click.option("--view", "views", multiple=True, help="Keep only this view. May be repeated.")
@click.option("--split", "splits", multiple=True, help="Keep only this split. May be repeated.")
@click.option(
    "--grid", type=click.IntRange(1), help="Pool to N x N; dense only if --view names it."
)
@_own_labels_options
@json_option
def copy(as_json: bool, **options: Any) -> None:
    """Copy between a Zarr folder, a .h5 or .zip file and S3.

    Only what TO lacks is moved, so running it again resumes or updates the copy.
    """
    from data.transfer import copy_store

    result = copy_store(**options)
    emit(result, result.describe(), as_json, failed=bool(result.failed))


@store.command()
@click.argument("sources", metavar="FROM...", nargs=-1, required=True)
@click.argument("target", metavar="TO")
@_own_labels_options
@json_option
def merge(as_json: bool, **options: Any) -> None:
    """Join stores into TO, unless they disagree."""
    from data.transfer import merge_stores

    result = merge_stores(**options)
    emit(result, result.describe(), as_json, failed=bool(result.failed))


@store.command("import")
@click.argument("source")
@store_option
@plan_option(defaults.PLANS)
@click.option("--grid", type=click.IntRange(1), help="Pool arrays [frames, g, g, C] to N x N.")
@click.option("--encoder", metavar="NAME", help="What made the features. Other names are refused.")
@source_options
@labels_option
@replace_option
@prune_option
@click.option("--skip-missing", is_flag=True, help="Do not fail on files that are not there.")
@json_option
def import_(as_json: bool, **options: Any) -> None:
    """Store another encoder's per-frame features.

    SOURCE is a .npy file with one row a frame, a folder of them, or a manifest.
    """
    from data.importing import import_features

    result = import_features(**options)
    emit(result, result.describe(), as_json, failed=bool(result.failed))
