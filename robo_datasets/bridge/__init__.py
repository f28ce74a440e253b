"""BridgeData recordings: pickled trajectories in `out.npy` files."""
