"""Every command as a function. The commands only parse their arguments, and call these."""
