"""Pretrained networks that turn pictures into features, and are never trained here."""
