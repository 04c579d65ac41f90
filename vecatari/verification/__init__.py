"""Compares the native engine with ALE, frame by frame."""
