"""A generated data set of moving shapes, for the quick start and the tests."""
