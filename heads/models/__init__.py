"""The heads of the two papers, and what they share."""
