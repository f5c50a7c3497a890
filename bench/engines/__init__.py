"""One module per engine, each imported only by a process that runs that engine."""
