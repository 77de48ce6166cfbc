"""Reading what older format versions wrote. A store's old nodes are never rewritten.

Version 3 only adds optional fields to version 2, so version 2 needs no migration. Writing to an
old store renews its header, and it then holds nodes of several versions. Each function here
therefore recognises an old node by its attributes.
"""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import msgspec
import xxhash
from msgspec.structs import replace

from data.records import IMPORTED, FeatureSpec
from data.store.label_set import LabelSet, Revision, sole_claims


def read_feature_spec(document: Mapping[str, Any]) -> FeatureSpec:
    return upgrade_feature_spec(msgspec.convert(document, FeatureSpec))


def upgrade_feature_spec(spec: FeatureSpec) -> FeatureSpec:
    """Version 1 held the first four fields only. The defaults fit its Video Swin, not imports."""
    if spec.encoder == IMPORTED and spec.name != IMPORTED:
        return FeatureSpec.imported(spec.preprocessing, 1, spec.channels)
    return spec


def read_revision(document: Mapping[str, Any], before: LabelSet) -> Revision:
    """Give a revision of version 1 the claims and the stamps that it lacks."""
    revision = msgspec.convert(document, Revision)
    if "stamp" in document:
        return revision
    # A row without features did not replace a video, unless the revision dropped that video.
    dropped = set(revision.dropped)
    listed = [row for row in revision.listed if row.id in dropped or not before.video(row.id)]
    rows = {row.id: row for row in (*listed, *revision.videos)}
    # A source had a name and a hash of its listing, but no path. See `source_identity.identify`.
    keys = {
        row["id"]: f"{row.get('source', '')}#v1-{row.get('listing', '')}"
        for row in (*document["listed"], *document["videos"])
    }
    claims = defaultdict(list)
    for name, row in rows.items():
        claims[sole_claims(row, keys[name])].append(name)
    # A row's stamp is a hash of the row, so that copies of one store have the same stamps.
    stamps: dict[str, tuple[str, ...]] = {
        name: (xxhash.xxh3_64_hexdigest(msgspec.json.encode(rows.get(name))),)
        for name in sorted(dropped | rows.keys())
    }
    return replace(revision, listed=listed, claims=list(claims.items()), carried=stamps)


def revision_number(name: str) -> int:
    """Version 1 put a hash after the number."""
    return int(name.partition("-")[0])


def is_pending_for_file(has_header: bool, file_exists: bool) -> bool:
    """Whether a `.pending` folder that does not name its store belongs to the file beside it.

    Version 1 never named it, and gave the folder a header only while there was no file.
    """
    return has_header != file_exists
