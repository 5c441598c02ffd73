"""Plots of studies and models, and the HTML report."""
