"""Sources of videos and labels: manifests, benchmarks, folders and labelling tools' exports.

`reading.read_source` turns any of them into a `Dataset` of `Row`s, without opening a video.
`rows.resolve` then turns a `Row` into a `Video`, once the timeline of its file is known.
"""
