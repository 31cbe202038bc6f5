"""Who is compared with whom, when they were scanned, and what is adjusted for."""
