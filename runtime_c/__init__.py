"""The C that every compiled model shares."""
