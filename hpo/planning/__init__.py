"""How time is spent. Nothing here reads a clock or fits a model: seconds come in as arguments."""
