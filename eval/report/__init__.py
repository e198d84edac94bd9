"""Self-contained HTML pages. Python gathers what to show, and the templates lay it out."""
