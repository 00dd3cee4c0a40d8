"""From a graph to a program: fusion, layout and memory."""
