"""Tests of the meshc command."""
