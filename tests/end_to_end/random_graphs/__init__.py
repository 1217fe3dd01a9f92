"""Random models, each as C++ for meshc and as float64 numpy that knows nothing of meshc.

A seed fixes a mesh first. Recipes then add ops, and a recipe is undone if the layout forbids it or
if rounding could change its result, so every model is legal and every difference is a fault.
"""
