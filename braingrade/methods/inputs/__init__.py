"""What networks see of a scan. Training and prediction both come through here."""
