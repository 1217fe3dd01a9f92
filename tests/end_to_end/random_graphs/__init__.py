"""Random models, each as C++ for meshc and as a twin in float64 NumPy that shares no code with it.

A seed fixes a mesh and its strategies first. Recipes then add ops, and a recipe is undone if the
layout forbids it or if rounding could change its result. So every model is legal, and every
refusal or difference is a fault.
"""
