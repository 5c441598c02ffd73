"""The `hpo` command. Nothing heavy is imported until the arguments have been read."""
