"""One description of a model, and the families that AutoML tries."""
