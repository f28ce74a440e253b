"""What a file of numbers and texts holds, whatever its format."""
