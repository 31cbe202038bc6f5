"""The page of each person with several sessions."""
