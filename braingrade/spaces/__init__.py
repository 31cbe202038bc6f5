"""Other templates and other parcellations, from TemplateFlow."""
