"""The name of the working template, in a module with no slow imports."""

SPACE = "MNI152NLin2009aSym"
