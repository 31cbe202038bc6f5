"""Nipype interfaces and workflows around braingrade's stages. No science lives here."""

import os

os.environ["NIPYPE_NO_ET"] = "1"  # before Nipype is imported, or it sends telemetry
