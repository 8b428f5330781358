"""What an agent stores: checkpoints, snapshots, the run's folder and exported policies."""
