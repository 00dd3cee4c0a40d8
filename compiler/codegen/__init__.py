"""From a program to C text."""
