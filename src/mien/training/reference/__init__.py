"""Published methods, to compare the defaults with."""
