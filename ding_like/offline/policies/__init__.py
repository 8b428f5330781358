"""The offline algorithms. Each also has ``bc_loss``, by which the Trainer pretrains its actor on the data."""
