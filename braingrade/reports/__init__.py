"""A toolkit for pages that work offline: pictures of slices, charts, and HTML templates."""
