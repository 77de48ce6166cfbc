"""Pictures for people: overlays, thumbnails and the demo's drawings."""
