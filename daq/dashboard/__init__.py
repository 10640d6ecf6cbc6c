"""The web page: a separate process, a client of the daemon, and a reader of the store."""
