"""Ask and tell, the one search loop, budgets and the results store."""
