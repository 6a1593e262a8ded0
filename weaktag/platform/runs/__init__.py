"""From a user's files to a finished folder: training, auditing and exporting."""
