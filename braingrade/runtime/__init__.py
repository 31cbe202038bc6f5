"""What every part needs: errors, files, weights, devices, tasks, settings and optimisers."""
