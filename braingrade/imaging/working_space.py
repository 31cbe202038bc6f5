"""The name of the template in whose space all work is done. Importing it costs nothing."""

SPACE = "MNI152NLin2009aSym"
