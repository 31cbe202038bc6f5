"""Pages that work offline: pictures of slices, charts, and their HTML templates."""
