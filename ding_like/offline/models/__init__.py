"""The auxiliary models of offline RL, which are fitted to a dataset: behaviour, dynamics, fitted Q and a VAE."""
