"""Prior distributions constructed from pathways, and their posteriors."""
