"""A protocol for tests: few-shot accuracy at the usual number of ways, and at a harder one."""
