"""Internal. The commands: parse, call, print."""
