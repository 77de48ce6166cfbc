"""Who may change a label, how copies follow each other, and what has changed."""
