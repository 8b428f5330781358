"""What any layer may need: files, logging, errors, optional packages, seeding and Ray."""
