"""The model files that are installed as `bnsim.models`."""
