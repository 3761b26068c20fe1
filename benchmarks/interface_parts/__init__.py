"""The inputs and the three interfaces of `interfaces.py`."""
