"""The parts of tools/bench/generation."""
