"""Every public function and command beside a peer. docs/timings.md has the method."""
