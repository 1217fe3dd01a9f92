"""The language, its layers and its optimizers in float64 NumPy, as the manual defines them."""
