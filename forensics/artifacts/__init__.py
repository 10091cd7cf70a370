"""What a tool call reached outside its own machine, and whether it read or wrote there."""
