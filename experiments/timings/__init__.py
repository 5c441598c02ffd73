"""Every public function and command beside a peer. experiments/README.md has the method."""
