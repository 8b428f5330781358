"""Where rows of metrics go: CSV, TensorBoard, wandb, the progress bar and the learning curve."""
