"""From the spans of several sources to one probability for each span."""
