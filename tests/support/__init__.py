"""What the tests of meshc's commands share."""
