"""Gymnasium spaces, and their mapping to the arrays that policies read and write."""
