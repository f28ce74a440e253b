"""Action spaces: those that recipes make, the edits that convert them, and the way back to the robot."""
