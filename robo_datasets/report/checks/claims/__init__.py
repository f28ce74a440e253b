"""The check of the declared spaces: whether the state moves as the action is said to tell it."""
