"""Tables as terminal text, Markdown, LaTeX, data files and the HTML page."""
