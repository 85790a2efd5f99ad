"""The published experiments that `bnsim reproduce` reruns."""
