"""The parts of tools/bench/speed. All but peers and chart use only the standard library."""
