"""The LeRobot formats, written with pyarrow and av alone."""
