"""Times Tamis and its peers on the same tables and queries, and checks every answer."""
