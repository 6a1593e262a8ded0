"""Each command as one plain function, which Python and the command line share."""
