"""The parts of tools/gpu-check. All but torch_step use only the standard library."""
