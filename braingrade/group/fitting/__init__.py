"""Statistical models of plain arrays. They know nothing of scans."""
