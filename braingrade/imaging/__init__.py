"""From a T1-weighted file to a standardised image on the working grid."""
