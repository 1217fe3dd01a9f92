"""The parts of tools/bench/overlap."""
