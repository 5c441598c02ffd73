"""`hpo dashboard`."""

import warnings

from hpo.cli.folder import store_at
from hpo.cli.options import Dashboard
from hpo.cli.terminal import complain, say
from hpo.integrations.dashboard import Server


def dashboard(options: Dashboard) -> None:
    with Server(store := store_at(options.store), options.host, options.port) as server:
        if not server.is_local:
            complain("note", "There is no login: whoever can reach this port can see the studies.")
        say(f"Showing {store} at {server.url} until Ctrl-C.")
        # Optuna warns of each hyperparameter that few trials have, each time that it plots.
        warnings.simplefilter("ignore")
        server.serve_forever()
