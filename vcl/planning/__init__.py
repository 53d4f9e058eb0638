"""From a sweep file to cells, and from cells to steps and their ids."""
