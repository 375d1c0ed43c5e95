"""The parts that the backends on the volume are built from."""
