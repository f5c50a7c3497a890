"""Load tests of Tamis on the events table."""
