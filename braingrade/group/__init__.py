"""The group level: tables, maps and statistics, from derivatives and phenotype tables alone."""
