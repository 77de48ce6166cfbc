"""The feature store: entries, label sets, and the formats that hold them."""
