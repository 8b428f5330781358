"""Parts that several policies use: distributions, exploration, preprocessing, critics and advantages."""
