"""The cost of a lookup, and of a large result, through each way into Tamis."""
