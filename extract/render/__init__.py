"""Pictures for people: overlays, clips, frames to play, and the demo's drawings."""
