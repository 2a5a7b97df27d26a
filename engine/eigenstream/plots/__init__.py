"""Figures as Plotly's JSON, for the web page, the report and notebooks alike."""
