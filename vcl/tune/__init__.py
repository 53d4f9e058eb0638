"""All that a run needs of Ray: the connection, capacity, the Tuner and Ray Train."""
