"""What a user names, read as rows: manifests, benchmarks, folders and labelling tools' exports."""
