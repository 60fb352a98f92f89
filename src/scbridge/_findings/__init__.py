"""From labels to findings: peaks that differ, and peaks that are linked to genes."""
